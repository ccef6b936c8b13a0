"""Model reuse: the coordinator plans who offers to whom, and each recipient checks its offer."""
