"""A whole fleet in one process: the real agents and coordinator, over a real broker."""
