"""Running the dense kernels on a device, and comparing them with their twins on the CPU."""

import torch
from torch import Tensor

from rcf_torch._runtime.native import Backend
from rcf_torch.edge_coherence import coherence
from rcf_torch.engines.dense.blocked_engine import BLOCKED, TWIN
from rcf_torch.flow import resistance_flow
from rcf_torch.laplacian import laplacian_solve, total_resistance
from rcf_torch.nn import GeometricFlowLayer
from rcf_torch.resistance import (
    curvature_loss,
    effective_resistance,
    resistance_curvature,
)

_NODES = 36  # More than a warp of threads.
# As shares of a result's largest entry. The layer's products may run in TF32, with three digits.
_TOLERANCES = {torch.float32: 2e-2, torch.float64: 1e-6}


def find_fault(device: torch.device) -> str | None:
    """What goes wrong with the kernels on `device`, and the remedy. None if nothing does."""
    weight, points = _inputs()
    expected = _results(weight, points, "torch")
    for dtype, tolerance in _TOLERANCES.items():
        inputs = weight.to(device, dtype), points.to(device, dtype)
        try:
            found = _results(*inputs, "native")
        except torch.OutOfMemoryError:
            raise  # This says nothing about the kernels, so the next call probes again.
        except (RuntimeError, ValueError) as error:
            return (
                f"the kernels of rcf_torch cannot run on {device} ({error}); reinstall it with an "
                "nvcc no newer than the driver, and with CUDAARCHS=native"
            )
        for name, twin in expected.items():
            if not (found[name] - twin).abs().max() <= tolerance * twin.abs().max():
                return (
                    f"the kernels of rcf_torch disagree with PyTorch on {device} ({name}, in "
                    f"{dtype}); reinstall it with another version of nvcc"
                )
    return None


def _inputs() -> tuple[Tensor, Tensor]:
    """A weight matrix, and centred integer points, whose neighbours no rounding can change."""
    generator = torch.Generator().manual_seed(0)
    weight = torch.rand(_NODES, _NODES, generator=generator, dtype=torch.float64) ** 4
    points = torch.randint(-60, 60, (_NODES, 4), generator=generator)
    return weight + weight.T, (points - points.roll(1, 0)).double()


def _results(weight: Tensor, points: Tensor, backend: Backend) -> dict[str, Tensor]:
    """Each kernel's values and gradients, by name, on the CPU."""
    weight, points = weight.detach().requires_grad_(), points.detach().requires_grad_()
    calls = {
        "resistance": (weight, effective_resistance(weight, backend=backend)),
        "curvature": (weight, resistance_curvature(weight, backend=backend).edge),
        "flow": (weight, resistance_flow(weight, n_iter=1, backend=backend)),
        "loss": (weight, curvature_loss(weight, backend=backend)),
        "solve": (weight, laplacian_solve(weight, rhs=points, ground=1.0, backend=backend)),
        "total resistance": (weight, total_resistance(weight, backend=backend)),
        "coherence": (weight, coherence(weight, backend=backend)),
        "coherence flow": (
            weight,
            resistance_flow(weight, n_iter=1, rule="coherence", backend=backend),
        ),
        "layer": (points, GeometricFlowLayer(n_iter=1, backend=backend)(points)),
    }
    results = {}
    for name, (given, result) in calls.items():
        results[f"the {name}"] = result
        (results[f"the gradient of the {name}"],) = torch.autograd.grad(
            result.square().sum(), given
        )
    # Public calls reach the blocked kernels only with hundreds of nodes.
    plane, engine = weight.detach(), BLOCKED if backend == "native" else TWIN
    results["the blocked resistance"] = engine.last_plane([plane])[0]
    results["the blocked derivative"] = engine.last_plane([plane, plane.square()])[0]
    return {name: result.detach().cpu() for name, result in results.items()}
