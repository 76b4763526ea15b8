"""Each build of the kernels that this machine can run, and an install without any."""

import os
import subprocess
import sys

import pytest
import torch

AGREES_WITH_TWIN = """
import torch, rcf_torch as rcf
from rcf_torch._runtime import native
torch.manual_seed(0)
x = torch.randn(600, 5, dtype=torch.float64, requires_grad=True)
edge_index, weight = rcf.knn_graph(x[:12].detach(), 3)

def results(backend):
    mixed = rcf.GeometricFlowLayer(backend=backend)(x[:37])
    flowed = rcf.dgsl_rcf(x, backend=backend)[1]
    gradient = torch.autograd.grad(mixed.square().sum() + flowed.sum(), x)
    ricci = [rcf.lly_curvature(edge_index, d, backend=backend) for d in (weight, weight.sign())]
    return mixed, flowed, gradient, ricci

torch.testing.assert_close(results("auto"), results("torch"))
print(native.cpu and native.cpu.__name__)
"""
CAPABILITIES = ["DEFAULT", "AVX2", "AVX512"]


def run(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_each_instruction_set(capability):
    best = torch.backends.cpu.get_cpu_capability()
    if CAPABILITIES.index(capability) > (CAPABILITIES.index(best) if best in CAPABILITIES else 0):
        pytest.skip(f"this processor lacks {capability}")
    done = run(AGREES_WITH_TWIN, ATEN_CPU_CAPABILITY=capability.lower())
    expected = "generic" if capability == "DEFAULT" else capability.lower()
    assert done.stdout.strip() == f"_rcf_native.{expected}", done.stderr


def test_without_kernels_it_warns_once_and_works():
    done = run("import sys; sys.modules['_rcf_native'] = None" + AGREES_WITH_TWIN)
    assert done.stdout.strip() == "None", done.stderr
    assert done.stderr.count("installed without its native kernels") == 1


@pytest.mark.skipif(os.environ.get("RCF_CUDA") != "ON", reason="the CUDA kernels are optional")
def test_the_cuda_kernels_were_built():
    assert run("import _rcf_native.cuda as kernels; kernels.float32.stable_layer").returncode == 0
