#!/usr/bin/env bash
# Run every CUDA test and the training benchmark, with the Python on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "no CUDA device")'
python -m pytest -q -n 0 tests/test_cuda.py tests/inference -k cuda
python scripts/benchmark.py spaattn traenc blstm_ctc "$@"
