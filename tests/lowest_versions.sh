#!/usr/bin/env bash
# Runs the tests in a new environment that has the lowest allowed version of each dependency.
# Arguments go to pytest. CI does not run this: use it after changing a bound or calling a new API.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | tr -d '"' | sed 's/>=/==/' | sort -u \
  > "$scratch/lowest.txt"
"${PYTHON:-python3.11}" -m venv "$scratch/venv"
# Not the whole dev extra: its rival libraries demand newer versions than our bounds.
RCF_CUDA=OFF "$scratch/venv/bin/pip" install -q -c "$scratch/lowest.txt" ".[all]" \
  hypothesis mpmath pandas pretrainedmodels pytest six
"$scratch/venv/bin/python" -m pytest -q "$@"
