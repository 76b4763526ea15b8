"""The engines, which hold a graph's values and eliminate its nodes, and what is built on them.

`base` says what an engine provides and `choice` picks one. `curvature` and `factor` are written
once, for all of them.
"""
