#!/usr/bin/env bash
# Builds with clang, and runs the C tests under ASan, UBSan and LSan, and the threaded ones under TSan. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

# One model for each vendor, and sm_100 for tensor memory; the other targets take mostly the same paths through haul.
# HAUL_TEST_DEVICES=cpu runs them all.
export HAUL_TEST_DEVICES=${HAUL_TEST_DEVICES:-cpu:sm_90,cpu:gfx942}

need_rocm_headers
need_sanitized build/asan address,undefined
build build/asan all
# These sweep over variants of what the others compile and run already. `./dev sanitize -R .` has them too.
sweeps='ptxas|^emitted_|^targets_|^conformance_compile|^checker_mutation|^kernels_(results|gemms|attention|sass)|^bench_formats'
sweeps+='|^conformance_run|^checker_(clean|waiting)'
sweeps+='|^tiles_(formats|barriers|exact|reuse|roles)|^formats_(code|conversions)|^layout_matrices|^math_accuracy|^robust_limits'
in_tensor_memory='^(tiles_cells|targets_tensor_memory|kernels_blackwell)'
if (($#)); then
  run_tests build/asan "$@"
  exit
fi
run_tests build/asan -E "$sweeps|$in_tensor_memory"
HAUL_TEST_DEVICES=cpu:sm_100 run_tests build/asan -R "$in_tensor_memory"

need_sanitized build/tsan thread
mapfile -t threaded < <(ctest --test-dir build/tsan -N -L threads | sed -n 's/^ *Test *#.*: //p')
build build/tsan "${threaded[@]}"
run_tests build/tsan -L threads
