#!/usr/bin/env bash
# Installs the last commit in every supported way, outside the checkout, and runs the default jobs.
# TORCH may pin a build of torch.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
cd "${1:-$(mktemp -d)}"
git clone -q "$checkout" source
python3 -m venv venv && . venv/bin/activate
pip install -q build cmake ninja
python -m build -o dist source > build.log
pip install -q "$(ls dist/*.whl)[all]" "${TORCH:-torch}"
printf 'a b 1\nb c 2\nc a 3\nc d 4\n' > graph.txt
answers() { for kind in resistance ricci; do rcf flow -q --kind $kind graph.txt; done; }

for origin in "" dist/*.tar.gz "git+file://$checkout"; do
    [ -z "$origin" ] || RCF_CUDA=OFF pip install -q --force-reinstall --no-deps "$origin"
    echo "From ${origin:-the wheel}:"
    rcf info | grep -x "backend  *native"
    rcf train-dml progress=false
    rcf train-gsl progress=false
done
answers > native.csv

echo "Without a compiler:"
PATH=$PWD/venv/bin CXX=none pip install -q --force-reinstall --no-deps --no-cache-dir dist/*.tar.gz
[ "$(rcf info 2>&1 | grep -c 'installed without its native kernels')" = 1 ]
answers | diff - native.csv && echo "The fallback agrees."
