"""Where a node's readings come from: one file for each kind of source, and the sampler."""
