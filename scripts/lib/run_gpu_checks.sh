#!/usr/bin/env bash
# The GPU checks themselves. scripts/gpu-checks puts this in its pack.
set -euo pipefail
. "$(dirname "$0")/env.sh"

if ! image_to_tensor doctor -p backend:=cuda; then
  echo "SKIPPED the GPU checks: there is no working GPU."
  exit 77
fi
status=0
check() { echo "== $*"; "$@" || status=1; }

check library_tests --ignored gpu --skip gpu_alone
check library_tests --ignored --test-threads 1 gpu_alone
check python3 -m pytest -q --backend cuda --tb=short -raP -k two_seconds test/test_gpu.py
check python3 -m pytest -q --backend cuda --tb=short -k 'not two_seconds' test/test_{gpu,outputs,shared,cameras,rigs,regions}.py
check python3 -m pytest -q --backend cuda --tb=short -m gpu test/test_shared_{cpp,python}.py
check python3 -m pytest -q --backend cuda --tb=short -k 'not thousand' test/test_{component,cpp_api,python_*,ways_in}.py
check python3 test/soak.py --backend cuda --frames 10000
if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck initcheck; do
    check compute-sanitizer --tool $tool --error-exitcode 9 library_tests --ignored --test-threads 1 gpu --skip gpu_alone
  done
  check python3 -m pytest -q --backend cuda --tb=short -k 'replayed_bag or cpus_bits' test/test_{gpu,outputs}.py \
    --node-prefix 'compute-sanitizer --error-exitcode 9 --require-cuda-init no'
else
  echo "SKIPPED the sanitizer checks: compute-sanitizer is not on the PATH."
fi
((status)) && echo "The GPU checks FAILED." || echo "The GPU checks passed."
exit $status
