"""Stated limits, each set above real use. `docs/limits.md` gives the reasons."""

MESSAGE_BYTES = 1_900_000  # under the 2,000,000 at which mosquitto 2.1 disconnects a sender
FEATURES = 256
CLASSES = 64
NODES = 5_000
WINDOW_ROWS = 100_000
NAME_CHARACTERS = 128
MAGNITUDE = 1e30  # of a reading: its square, summed over a window, must stay finite
