#!/usr/bin/env bash
# The tests, compute-sanitizer and the benchmarks on a GPU, with the package installed for $PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
PYTHON=${PYTHON:-python3}

$PYTHON -c "import torch, rcf_torch; rcf_torch.effective_resistance(torch.ones(2, 2).cuda(), backend='native')"
$PYTHON -m pytest -q -n 8 -k cuda
for tool in memcheck racecheck synccheck; do
  # Without torch's cache every tensor is its own allocation, so an overrun cannot hide.
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $tool --error-exitcode 1 \
    --kernel-name kns=rcf $PYTHON tests/native/every_kernel.py
done
$PYTHON benchmarks/dense.py --device cuda
