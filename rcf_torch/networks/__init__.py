"""Graphs whose nodes have names, and their conversion from other libraries."""
