"""The sizes of the records that the fused kernels keep for their backward pass."""

from typing import Any

from rcf_torch._runtime import native

# Each is a number of n × n matrices and a number of vectors; see csrc/dense/tape.h.
_RECORDS: dict[str, Any] = {
    name: getattr(native.cpu, f"{name}_record", None)
    for name in ("curvature", "layer", "stable", "coherence")
}


def record_size(name: str, n: int) -> int:
    """The numbers that the curvature, the layer or a step of a rule keeps, for n nodes."""
    matrices, vectors = _RECORDS[name]
    return (matrices * n + vectors) * n
