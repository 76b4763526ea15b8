"""The sizes of the records that the fused kernels keep for their backward pass."""

from rcf_torch.engines import native

# Each is a number of n × n matrices and a number of vectors; see csrc/dense/tape.h.
_FLOW, _LAYER = (native.cpu.flow_record, native.cpu.layer_record) if native.cpu else ((0, 0),) * 2


def flow_record(n: int) -> int:
    """The numbers that one step of a flow keeps, on a graph of n nodes."""
    matrices, vectors = _FLOW
    return (matrices * n + vectors) * n


def layer_record(n: int) -> int:
    """The numbers that the layer keeps besides the steps of its flow."""
    matrices, vectors = _LAYER
    return (matrices * n + vectors) * n
