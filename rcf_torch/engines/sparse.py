"""The sparse engine: the resistances of a planned list of edges, on the CPU."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rcf_torch.engines import blas, dense, memory, native, planning, progress
from rcf_torch.engines.layout import Layout
from rcf_torch.engines.operator import define, empty_like, operator

_ARRAYS_OF_EDGES = 4  # the result, and what a flow step makes of it
_BYTES_PER_THREAD = 1 << 26  # its stack, its heap and BLAS's buffers


@dataclass
class SparseLayout(Layout):
    """One place for each edge of an analysis. `gpu` may take over graphs with a dense factor."""

    ends: Tensor
    fronts: Tensor
    costs: Tensor
    n: int
    gpu: torch.device | None
    label: Tensor | None = None  # Found once: a flow never changes which edges exist.

    def resistance(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self.edge_resistance(weight), self.components(weight)

    def edge_resistance(self, weight: Tensor) -> Tensor:
        return _resistance(weight, self.ends, self.fronts, self.costs, self.n, self.gpu)

    def components(self, weight: Tensor) -> Tensor:
        if self.label is None:
            self.label = self.find_components(weight)
        return self.label

    def find_components(self, weight: Tensor) -> Tensor:
        return _components(weight.detach(), self.ends, self.n)

    def connected_resistance(self, weight: Tensor) -> Tensor:
        label = self.components(weight)
        apart = label.index_select(0, self.ends[0]) != label.index_select(0, self.ends[1])
        return self.edge_resistance(weight.masked_fill(apart, 0)).masked_fill(apart, torch.inf)

    def sum_at_nodes(self, values: Tensor) -> Tensor:
        # A hub's terms are added one by one, which float32 would not survive.
        wide = values.double()
        sums = wide.new_zeros(self.n).scatter_add_(0, self.ends[0], wide)
        return sums.scatter_add_(0, self.ends[1], wide).to(values.dtype)

    def max_at_nodes(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.n).scatter_reduce_(0, self.ends[0], values.detach(), "amax")

    def sum_of_ends(self, node_values: Tensor) -> Tensor:
        return node_values.index_select(0, self.ends[0]) + node_values.index_select(0, self.ends[1])

    def either_end(self, node_values: Tensor) -> Tensor:
        return node_values.index_select(0, self.ends[0])


def _is_faster_on(gpu: torch.device, weight: Tensor, n: int, cycles: int) -> bool:
    """Rough seconds on each side: the GPU's dense path is bound by launches and by memory."""
    if 12 * n * n * weight.element_size() > torch.cuda.mem_get_info(gpu)[0]:
        return False
    on_gpu = 1e-5 * n + 1e-13 * n**3 * (1 if weight.dtype == torch.float32 else 8)
    return on_gpu < cycles / 2.5e9 / torch.get_num_threads() ** 0.6


def _as_matrix(values: Tensor, ends: Tensor, n: int) -> Tensor:
    """Twice the values in one triangle: the dense engine takes the symmetric part."""
    return values.new_zeros(n, n).index_put((ends[0], ends[1]), 2 * values)


def sweep(
    weight: Tensor,
    tangent: Tensor | None,
    ends: Tensor,
    fronts: Tensor,
    costs: Tensor,
    n: int,
    gpu: torch.device | None,
) -> Tensor:
    """The resistances, or with a tangent their derivative along it."""
    cycles, _, largest_front = costs.tolist()
    if gpu is not None and _is_faster_on(gpu, weight, n, cycles):
        return _sweep_on(gpu, weight, tangent, ends.to(gpu), n).cpu()
    # A backward pass needs twice the memory, and should not be refused after the forward pass.
    check_memory(
        weight, fronts, costs, planes=2 if tangent is not None or weight.requires_grad else 1
    )
    weight, result = weight.contiguous(), empty_like(weight)
    tangent = None if tangent is None else tangent.contiguous()
    result[-1] = 0
    addresses = (0 if t is None else t.data_ptr() for t in (fronts, weight, tangent, result))
    kernel = native.typed("sparse_sweep", weight)
    with blas.lent_to(native.cpu, largest_front):
        kernel(*addresses, torch.get_num_threads(), progress.report)
    return result


def check_memory(weight: Tensor, fronts: Tensor, costs: Tensor, planes: int) -> None:
    """Refuse sweeps that cannot fit, with `planes` numbers for each entry of a front."""
    _, least_numbers, largest_front = costs.tolist()
    size, threads = planes * weight.element_size(), torch.get_num_threads()
    if 2 * size * least_numbers < memory.ALWAYS_FITS:
        return
    numbers = native.cpu.peak_numbers(fronts.data_ptr(), threads) + _ARRAYS_OF_EDGES * len(weight)
    with blas.lent_to(native.cpu, largest_front):  # Loading it takes memory too.
        memory.check(size * numbers + threads * _BYTES_PER_THREAD, planning.FACTOR)


def _sweep_on(
    gpu: torch.device, weight: Tensor, tangent: Tensor | None, ends: Tensor, n: int
) -> Tensor:
    planes = [_as_matrix(v.to(gpu), ends, n) for v in (weight, tangent) if v is not None]
    return dense.last_plane(planes, is_native=True)[0][ends[0], ends[1]]


def _forward(
    weight: Tensor, ends: Tensor, fronts: Tensor, costs: Tensor, n: int, gpu: torch.device | None
) -> Tensor:
    resistance = sweep(weight, None, ends, fronts, costs, n, gpu)
    progress.finish_call()
    return resistance


def _twin(weight: Tensor, ends: Tensor, fronts: Tensor, costs: Tensor, n: int, _: object) -> Tensor:
    dense.check_size(n, is_native=False)
    return dense.twin(_as_matrix(weight, ends, n), False)[0][ends[0], ends[1]]


# Places of weight 0 between components are finite but meaningless, and must get no gradient.
_resistance = operator(
    "sparse_resistance",
    forward=_forward,
    fake=lambda weight, *_: empty_like(weight),
    backward=sweep,
    twin=_twin,
)


def label_components(weight: Tensor, ends: Tensor, n: int) -> Tensor:
    weight, label = weight.contiguous(), ends.new_empty(n)
    kernel = native.typed("sparse_components", weight)
    kernel(ends.data_ptr(), weight.data_ptr(), len(weight), n, label.data_ptr())
    return label


_components = define("sparse_components", label_components, lambda _, ends, n: ends.new_empty(n))
