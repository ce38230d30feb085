"""Makes this folder install as `lightning_graphs.configs`."""
