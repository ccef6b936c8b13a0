"""Running an exported model through onnxruntime, with a Pi's cores and memory in mind."""

import numpy as np
import onnxruntime

from fleetfit_core.errors import ModelError
from fleetfit_core.learning.arrays import Floats

INPUT, SCORES = "readings", "scores"

_BLOCK = 64  # rows at a time, so that a backlog's kernel matrix stays small


class Session:
    """One loaded model. It runs on the caller's thread and leaves no pool spinning."""

    def __init__(self, file: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelError(f"onnxruntime cannot load the model: {error}") from None

    def run(self, X: Floats) -> tuple[list[float] | list[str], Floats]:
        """The predictions (n) and scores (n, k) for one or more raw readings (n, d)."""
        if len(X) <= _BLOCK:
            predicted, scores = self._session.run(("prediction", SCORES), {INPUT: X})
            return predicted.tolist(), scores
        blocks = [self.run(X[start : start + _BLOCK]) for start in range(0, len(X), _BLOCK)]
        predicted = [answer for answers, _ in blocks for answer in answers]
        return predicted, np.vstack([scores for _, scores in blocks])
