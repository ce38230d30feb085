"""A user's own graph as a table of nodes and a table of edges. Nothing here imports torch."""
