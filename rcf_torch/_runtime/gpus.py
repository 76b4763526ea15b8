"""Which GPUs the kernels can be trusted on. Each is probed once, when it is first used."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import torch

from rcf_torch._runtime.torch_private import constant_when_compiled

PROBED_TYPES = ("cuda",)

_faults: dict[torch.device, str | None] = {}
_warnings_given: set[str] = set()
_lock = threading.Lock()
_this_thread = threading.local()


def fault(device: torch.device) -> str | None:
    """Why the kernels must not run on `device`. None if they agree with their twins there."""
    if device not in _faults:
        with _lock:
            if device not in _faults:
                _faults[device] = _probe(device)
    return _faults[device]


@constant_when_compiled
def is_trusted(device: torch.device) -> bool:
    """Whether to choose the kernels on `device`. If not, this says why, once."""
    if _can_tell(device):
        cause = fault(device)
    else:
        cause = f"rcf_torch cannot check {device} during graph capture: run one step before it"
    if cause and cause not in _warnings_given:
        _warnings_given.add(cause)
        warnings.warn(f"{cause}. Using the slower PyTorch fallback.", stacklevel=1)
    return cause is None


def insist_on(device: torch.device) -> None:
    """Refuse a device on which the kernels fail."""
    if cause := _known_fault(device):
        raise RuntimeError(cause)


@constant_when_compiled
def _known_fault(device: torch.device) -> str | None:
    is_probing = getattr(_this_thread, "is_probing", False)
    return fault(device) if not is_probing and _can_tell(device) else None


def _can_tell(device: torch.device) -> bool:
    """A probe waits for its results, which would break a CUDA graph that is being captured."""
    return device in _faults or not _is_capturing()


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _probe(device: torch.device) -> str | None:
    from rcf_torch import gpu_probe  # It calls the whole library, and only a GPU needs it.

    def run() -> str | None:
        _this_thread.is_probing = True
        # The caller may itself be autograd's thread for this device, and is waiting for us.
        with torch.autograd.set_multithreading_enabled(False):
            return gpu_probe.find_fault(device)

    # A new thread is free of the caller's autocast, inference mode, checkpointing and tracing.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()
