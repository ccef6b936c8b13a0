"""What the coordinator's config tells every node: the task, and how to behave between cycles."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fleetfit_core import limits
from fleetfit_core.config import Settings
from fleetfit_core.learning.rows import Spec
from fleetfit_core.protocol.topics import Level
from fleetfit_core.readings import channel

Strategy = Literal["auto", "reuse", "lasso", "mocha", "local"]
Column = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARACTERS)]


class Task(Settings):
    """The [task] table. With no target, the task is anomaly detection alone."""

    name: Level = "main"
    features: tuple[Column, ...] = Field(min_length=1, max_length=limits.FEATURES)
    target: Column | None = None
    model: Literal["svr", "svm", "logistic"] = "svr"
    kernel: Literal["rbf", "linear"] | None = None
    class_weight: Literal["auto", "balanced", "none"] = "auto"
    strategy: Strategy = "auto"

    @model_validator(mode="after")
    def _require_distinct_channels(self) -> Self:
        channels = [channel(name) for name in self.features]
        if len(set(channels)) < len(channels):
            raise ValueError("a feature is named twice")
        if self.target and channel(self.target) in channels:
            raise ValueError(f"the target {self.target!r} cannot be a feature too")
        return self

    @property
    def spec(self) -> Spec:
        usual: Literal["rbf", "linear"] = "linear" if self.model == "logistic" else "rbf"
        return Spec(self.model, self.kernel or usual, self.class_weight)

    @property
    def revision(self) -> str:
        """The task id in messages and state. It changes whenever old models stop applying."""
        spec = self.spec
        parts = [self.name, channel(self.target or ""), spec.model, spec.kernel, spec.class_weight]
        text = "\0".join(parts + [channel(name) for name in self.features])
        return hashlib.sha256(text.encode()).hexdigest()[:10]


class Policy(Settings):
    """The [nodes] table. Times are in seconds."""

    heartbeat: float = Field(default=60, gt=0)
    false_alarm_rate: float = Field(default=0.01, ge=1e-6, le=0.5)
    retrain_interval: float = Field(default=600, ge=0)
    publish_interval: float = Field(default=0, ge=0)
    deadband: float | None = Field(default=None, ge=0)
    alerts_only: bool = False

    @property
    def silence(self) -> float:
        """How long either side may go unheard before the other takes it for gone."""
        return 3 * self.heartbeat
