"""Engines for lists of edges: multifrontal elimination on the CPU, and its planning."""
