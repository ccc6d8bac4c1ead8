#!/usr/bin/env bash
# Runs haul's GPU tests, its benchmarks and NVIDIA's compute-sanitizer, in under 8 minutes.
# The results go to $OUT, or else to the current folder: summary.txt, bench.json and logs/.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${OUT:-.}/logs" && out=$(cd "${OUT:-.}" && pwd) && cd "$here" && : >"$out/summary.txt" || exit 2
export HAUL_TEST_DEVICES=gpu HAUL_TEST_OLDER_TARGETS=1 PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin

# Only a library that the host lacks is taken from the spares, since its GPU driver may need the host's own.
spares=$(mktemp -d)
trap 'rm -rf "$spares"' EXIT
ldd bin/* tests/* | awk '/=> not found/ { print $1 }' | while read -r name; do ln -sf "$here/lib/spare/$name" "$spares"; done
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$spares

# The second at which each phase must be over. What one leaves unused goes to the next.
tests_end=280 benchmarks_end=400 sanitizer_end=465
parallel=$(($(nproc) < 8 ? $(nproc) : 8))

say() { echo "$*" | tee -a "$out/summary.txt"; }

# step END NAME COMMAND...
step() {
  local start=$SECONDS left=$(($1 - SECONDS)) name=$2 status=124
  shift 2
  if ((left > 0)); then
    timeout --kill-after 5 "$left" "$@" </dev/null >"$out/logs/$name.log" 2>&1
    status=$?
  fi
  case $status in
    0) say "passed   $name ($((SECONDS - start)) s)" ;;
    77) say "SKIPPED  $name: $(tail -n 1 "$out/logs/$name.log")" ;;
    124 | 137) say "FAILED   $name ran out of time" ;;
    *) say "FAILED   $name; see logs/$name.log" ;;
  esac
}

sanitize() {
  local kernel tool
  for kernel in $(bin/haul kernels | sed -n 's/^\([a-z_0-9]*\):.*/\1/p'); do
    bin/haul run "$kernel" >/dev/null 2>&1
    if (($? == 3)); then
      say "SKIPPED  compute-sanitizer on $kernel, which this chip cannot run"
      continue
    fi
    for tool in memcheck racecheck synccheck; do
      step $sanitizer_end "$tool-$kernel" compute-sanitizer --tool $tool --error-exitcode 1 bin/haul run "$kernel" --line-info
    done
  done
}

devices=$(bin/haul devices 2>&1)
say "$devices"
if ! grep -qE '^(cuda|hip):' <<<"$devices"; then
  say "FAILED   there is no GPU to test"
  exit 3
fi

for test in examples/* tests/*; do
  while (($(jobs -rp | wc -l) >= parallel)); do wait -n; done
  step $tests_end "${test#*/}" "$test" &
done
wait

step $benchmarks_end benchmarks bin/haul-bench --json "$out/bench.json"
say "$(cat "$out/logs/benchmarks.log")"

if grep -q '^cuda:' <<<"$devices" && command -v compute-sanitizer >/dev/null; then
  sanitize
else
  say "SKIPPED  compute-sanitizer, which needs an NVIDIA GPU and the CUDA toolkit"
fi

failures=$(grep -c '^FAILED' "$out/summary.txt")
say "$failures failed, in $SECONDS s. The results are in $out."
((failures == 0))
