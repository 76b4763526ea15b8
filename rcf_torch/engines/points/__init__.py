"""Neighbour search, and the weights of a neighbour graph."""
