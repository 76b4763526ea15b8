"""The factor of ``L + diag(ground)``, and a file for each differentiable quantity that it gives.

The operators here serve every engine, which they take as its `Engine.key`.
"""
