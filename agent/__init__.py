"""The node: sources, window, training worker, model slot and service loop."""
