"""How a fleet shares strength: `run` at the coordinator, `learner` on each node."""
