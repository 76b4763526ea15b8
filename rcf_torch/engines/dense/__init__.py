"""Engines for weight matrices (..., n, n): one kernel a graph, blocked, and the PyTorch twin."""
