"""The fleet in a browser: the live dashboard, the one-file report, metrics and health."""
