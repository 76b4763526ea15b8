"""The probe of each GPU. The CPU plays the GPU here, with kernels that are broken on purpose."""

import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import rcf_torch as rcf
from rcf_torch import gpu_probe
from rcf_torch._runtime import gpus, native
from rcf_torch.commands import info

CPU = torch.device("cpu")
TRIANGLE = torch.ones(3, 3)
RESISTANCES = (1 - torch.eye(3)) * 2 / 3
NO_IMAGE = "no kernel image is available for execution on the device"


@pytest.fixture
def probes(monkeypatch):
    """Has the CPU probed like a GPU, and lists the probes."""
    made, find_fault = [], gpu_probe.find_fault
    monkeypatch.setattr(gpus, "PROBED_TYPES", ("cpu",))
    monkeypatch.setattr(gpus, "_faults", {})
    monkeypatch.setattr(gpus, "_warnings_given", set())
    monkeypatch.setattr(gpu_probe, "find_fault", lambda d: made.append(d) or find_fault(CPU))
    return made


def replace_kernel(monkeypatch, name, kernel):
    for module in native.cpu.float32, native.cpu.float64:
        monkeypatch.setattr(module, name, kernel)


def raising(error):
    def kernel(*_):
        raise error

    return kernel


def test_the_kernels_pass(device):
    assert gpus.fault(torch.empty(0, device=device).device) is None


@pytest.mark.parametrize("compiled", [False, True])
def test_kernels_that_cannot_run_give_one_warning_and_the_twin(probes, monkeypatch, compiled):
    replace_kernel(monkeypatch, "resistance", raising(RuntimeError(NO_IMAGE)))
    resistance = rcf.effective_resistance
    if compiled:
        torch.compiler.reset()
        resistance = torch.compile(resistance, fullgraph=True, backend="eager")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            torch.testing.assert_close(resistance(TRIANGLE), RESISTANCES)
    assert sum(NO_IMAGE in str(warning.message) for warning in caught) == 1
    with pytest.raises(RuntimeError, match=f"{NO_IMAGE}.*reinstall"):
        rcf.effective_resistance(TRIANGLE, backend="native")
    assert probes == [CPU]


@pytest.mark.parametrize("wrong", [7.0, torch.nan])
def test_one_wrong_number_in_one_type_is_noticed(probes, monkeypatch, wrong):
    sound = native.cpu.float32.resistance

    def kernel(where, weight, resistance, *rest):
        sound(where, weight, resistance, *rest)
        resistance[0, 1] = wrong

    monkeypatch.setattr(native.cpu.float32, "resistance", kernel)
    with pytest.warns(UserWarning, match=r"disagree with PyTorch.*resistance, in torch.float32"):
        torch.testing.assert_close(rcf.effective_resistance(TRIANGLE), RESISTANCES)


@pytest.mark.parametrize(
    "kernel", ["stable_flow_backward", "stable_layer", "sweep_up_dual", "substitute", "green"]
)
def test_each_kind_of_kernel_is_probed(probes, monkeypatch, kernel):
    replace_kernel(monkeypatch, kernel, raising(RuntimeError(NO_IMAGE)))
    assert NO_IMAGE in gpus.fault(CPU)


def in_inference_and_autocast(weight):
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        rcf.effective_resistance(weight)


def checkpointed(weight):
    checkpoint(rcf.effective_resistance, weight, use_reentrant=False).sum().backward()


def compiled(weight):
    torch.compiler.reset()
    torch.compile(rcf.effective_resistance, fullgraph=True, backend="eager")(
        weight, backend="native"
    )


def exported(weight):
    torch.export.export(rcf.CurvatureLoss(), (weight,))


@pytest.mark.parametrize("call", [in_inference_and_autocast, checkpointed, compiled, exported])
def test_the_probe_and_its_caller_do_not_disturb_each_other(probes, call):
    random_state = torch.get_rng_state()
    call(TRIANGLE.clone().requires_grad_())
    assert probes == [CPU]
    assert gpus.fault(CPU) is None
    assert torch.equal(torch.get_rng_state(), random_state)


def test_graph_capture_puts_the_probe_off(probes, monkeypatch):
    monkeypatch.setattr(gpus, "_is_capturing", lambda: True)
    with pytest.warns(UserWarning, match="run one step before"):
        assert not native.is_chosen("auto", TRIANGLE)
    assert native.is_chosen("native", TRIANGLE)
    assert probes == []
    gpus.fault(CPU)
    assert native.is_chosen("auto", TRIANGLE)


def test_a_full_gpu_is_probed_again(probes, monkeypatch):
    with monkeypatch.context() as full:
        replace_kernel(full, "resistance", raising(torch.OutOfMemoryError("out of memory")))
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            rcf.effective_resistance(TRIANGLE)
    assert native.is_chosen("auto", TRIANGLE)


def test_info_gives_each_gpus_verdict(monkeypatch):
    monkeypatch.setattr(native, "cuda", object())
    monkeypatch.setattr(gpus, "_faults", {})
    monkeypatch.setattr(gpu_probe, "find_fault", lambda gpu: NO_IMAGE if gpu.index else None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: ["New", "Old"][gpu.index])
    *_, first, second = info.describe().splitlines()
    assert first.endswith("New; the kernels agree with PyTorch")
    assert second.endswith(f"Old; PyTorch fallback, as {NO_IMAGE}")


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_cuda_calls_leave_the_current_device_as_it_was():
    rcf.effective_resistance(TRIANGLE.to("cuda:1"), backend="native")
    assert torch.cuda.current_device() == 0
