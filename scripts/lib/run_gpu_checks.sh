#!/usr/bin/env bash
# The GPU checks themselves. scripts/gpu-checks puts this in its pack.
set -euo pipefail
. "$(dirname "$0")/env.sh"

if ! image_to_tensor doctor -p backend:=cuda; then
  echo "SKIPPED the GPU checks: there is no working GPU."
  exit 77
fi
status=0 meanwhile=()

check() {
  echo "== $*"
  "$@" || status=1
}

# Starts a check that uses neither ROS nor a clock. Its output comes in one piece, once it has ended.
check_meanwhile() {
  (
    result=0
    output=$("$@" 2>&1) || result=1
    printf '== %s\n%s\n' "$*" "$output"
    exit $result
  ) &
  meanwhile+=($!)
}

pytest=(python3 -m pytest -q --backend cuda --tb=short)
# These time a cold start, or fill the GPU's memory.
check library_tests --ignored --test-threads 1 gpu_alone
check "${pytest[@]}" -raP test/node/test_gpu.py
if python3 -c 'import av' 2>/dev/null; then
  check "${pytest[@]}" test/python/test_python_video_gpu.py
  check_meanwhile "${pytest[@]}" test/python/test_python_video.py
  check "${pytest[@]}" test/features/test_video.py
else
  echo "SKIPPED the video checks: they need PyAV."
fi

check_meanwhile library_tests --ignored --show-output gpu --skip gpu_alone
if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck initcheck; do
    check_meanwhile compute-sanitizer --tool $tool --error-exitcode 9 library_tests --ignored --test-threads 1 gpu \
      --skip gpu_alone --skip hundred_thousand
  done
  check "${pytest[@]}" -k 'replayed_bag or cpus_bits' test/node/test_{gpu,outputs}.py \
    --node-prefix 'compute-sanitizer --error-exitcode 9 --require-cuda-init no'
  check_meanwhile compute-sanitizer --error-exitcode 9 "${pytest[@]}" -k 'photographs or quirks' test/features/test_jpeg_engines.py
else
  echo "SKIPPED the sanitizer checks: compute-sanitizer is not on the PATH."
fi
check "${pytest[@]}" test/node/test_{outputs,cameras}.py test/client/test_shared.py \
  test/features/test_{rigs,regions,calibration_files,doubtful_input,jpeg_engines,depth}.py
check "${pytest[@]}" -m gpu test/client/test_shared_{cpp,python}.py
check "${pytest[@]}" -k 'not thousand' test/{component,cpp,python} test/features/test_ways_in.py \
  --ignore-glob '*/test_python_video*'
for process in "${meanwhile[@]}"; do wait "$process" || status=1; done
check python3 -m support.soak --backend cuda --frames 10000

if ((status)); then echo "The GPU checks FAILED."; else echo "The GPU checks passed."; fi
exit $status
