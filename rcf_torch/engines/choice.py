"""The one choice of engine."""

import torch
from torch import Tensor

from rcf_torch._runtime import native
from rcf_torch.engines.base import Engine, Kind, Need
from rcf_torch.engines.dense.base import DenseEngine
from rcf_torch.engines.dense.blocked_engine import BLOCKED, TWIN
from rcf_torch.engines.dense.kernel_engine import KERNEL
from rcf_torch.engines.sparse import planning
from rcf_torch.engines.sparse.edge_engine import EdgeEngine, number_edges
from rcf_torch.engines.sparse.engine import SparseEngine

_DENSE: dict[str, DenseEngine] = {"kernel": KERNEL, "blocked": BLOCKED, "twin": TWIN}
_LARGEST_WORTH_THE_TWIN = 2000


def choose(
    x: Tensor,
    n: int | None,
    backend: native.Backend,
    *,
    graphs: int = 1,
    is_listed: bool = False,
    need: Need = "factor",
) -> Kind:
    """The engine for graphs of n nodes on the device of `x`.

    `is_listed` says that they come as a list of edges. n is None where it cannot be known, as under
    compile.
    """
    is_native = native.is_chosen(backend, x)
    # Up to here one fused dense kernel beats planning, however few the edges.
    is_small = n is not None and n <= (384 if x.is_cuda else 256)
    needs_no_factor = need == "products" or (need == "nothing" and not is_small)
    if is_listed and needs_no_factor and n != 0:  # That engine keeps self-loops at node 0.
        return "edges"
    # A device without kernels of its own can still hand a large graph to those of the CPU.
    if is_listed and not is_small and native.is_chosen_on_cpu(backend):
        return "sparse"
    if is_listed and need == "the cheaper" and (n is None or n > _LARGEST_WORTH_THE_TWIN):
        return "edges"
    if n is None:
        raise ValueError("pass num_nodes: the fallback cannot find it under compile or vmap")
    if not is_native:
        return "twin"
    # On a GPU, one kernel call gives a graph one thread block.
    return "blocked" if x.is_cuda and n > (1024 if graphs >= 32 else 512) else "kernel"


def for_matrices(x: Tensor, n: int, backend: native.Backend, graphs: int = 1) -> DenseEngine:
    engine = _DENSE[choose(x, n, backend, graphs=graphs)]
    engine.check_size(n)
    return engine


def arrange(
    kind: Kind, pairs: Tensor, n: int | None, backend: native.Backend
) -> tuple[Engine, Tensor]:
    """An engine of this kind for a list of node pairs (2, P), and the edge of each pair in it."""
    if kind == "sparse":
        edge_of, ends, nodes, plan = planning.analyse(pairs, n)
        return SparseEngine(ends, nodes.shape[0], plan), edge_of
    if kind == "edges":
        is_native = native.is_chosen_on_cpu(backend)
        edge_of, ends, nodes = number_edges(pairs, n, is_native)
        return EdgeEngine(ends, nodes.shape[0], is_native), edge_of
    assert n is not None
    _DENSE[kind].check_size(n)
    source, target = pairs[0], pairs[1]
    return _DENSE[kind], torch.maximum(source, target).add_(torch.minimum(source, target), alpha=n)


def is_faster_on_gpu(engine: SparseEngine, weight: Tensor) -> bool:
    """Whether a factor is so nearly dense that the blocked engine beats the sparse one on the CPU.

    These are rough seconds on each side. The GPU is bound by launches and by memory.
    """
    n = engine.n
    if 40 * n * n * weight.element_size() > torch.cuda.mem_get_info(weight.device)[0]:
        return False
    on_gpu = 1e-5 * n + 1e-13 * n**3 * (8 if weight.dtype == torch.float64 else 1)
    return on_gpu < native.cpu.plan_cycles(engine.plan) / 2.5e9 / torch.get_num_threads() ** 0.6


def restore(kind: str, ends: Tensor | None, plan: Tensor | None, n: int) -> Engine:
    """The engine that has this `Engine.key`."""
    if ends is None:
        return _DENSE[kind]
    return (
        EdgeEngine(ends, n, native.cpu is not None) if plan is None else SparseEngine(ends, n, plan)
    )
