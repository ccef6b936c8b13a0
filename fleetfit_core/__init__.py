"""What the agent and the coordinator share."""

import os

# onnxruntime reads this once, as it loads. Every entry point imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
