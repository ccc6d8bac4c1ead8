#!/usr/bin/env bash
# Runs the tests labelled `device` under stand-ins for the CUDA and HIP drivers, which execute haul's real output on the CPU.
# The stand-ins are not part of haul: $HAUL_SIMULATORS (../shared) holds ptxsim/ and gcnsim/, each with a `build` script.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

sources=${HAUL_SIMULATORS:-../shared}

# A missing wait shows only when copies land late, and a missing barrier perhaps in one order only. So each vendor runs late on
# two chips, in both orders, and early too. Blackwell runs what differs there. --all adds gfx90a, and runs every test in every
# combination.
runs=("80 late forward" "90 late reverse" "90 early forward" "100 late reverse" "120 late forward"
  "gfx942 late reverse" "gfx950 late forward" "gfx950 early reverse")
case ${1:-} in
  "") # The slowest tests run once for each vendor, and those not about a copy's landing only late.
    left_to_newest='^(python_|bench_gpu_smoke|math_accuracy|tiles_formats|kernels_gemms)'
    left_to_late="$left_to_newest|^(conformance_|random_kernels|tune_|formats_)"
    on_blackwell='^(kernels_(blackwell|results)|tiles_(cells|block_scales|listed_rows|over_blocks)|example_|conformance_run)'
    ;;
  --all) runs=({80,90,100,120,gfx90a,gfx942,gfx950}\ {late,early}\ {forward,reverse}) && export HAUL_TEST_THOROUGH=1 ;;
  *) fail "usage: ./dev simulate [--all]" ;;
esac

# Builds a simulator if it is here and out of date. Fails if it cannot be had.
prepare() {
  local name=$1 folder=build/simulators/$1
  if [[ ! -x $sources/$name/build ]]; then
    echo "SKIPPED: there is no $sources/$name"
    return 1
  elif [[ $name == ptxsim && ! -f ${CUDA_HOME:-/usr/local/cuda}/include/cuda.h ]]; then
    echo "SKIPPED: $name needs cuda.h, from the CUDA toolkit"
    return 1
  elif [[ ! -f $folder/built || -n $(find "$sources/$name" -newer "$folder/built") ]]; then
    echo "Building $name"
    "$sources/$name/build" "$folder" || fail "$name did not build"
    touch "$folder/built"
  fi
}

# simulate SIMULATOR CHIP LANDING ORDER
simulate() (
  local prefix=${1^^} log=build/simulators/$2-$3-$4.log
  export LD_LIBRARY_PATH=$PWD/build/simulators/$1 HAUL_TEST_DEVICES=gpu
  export "${prefix}_ARCH=$2" "${prefix}_ASYNC=$3" "${prefix}_ORDER=$4"
  local lacks=needs-hardware choice=()
  if [[ $2 != 90 && $2 != gfx950 && -v left_to_newest ]]; then choice=(-E "$left_to_newest"); fi
  if [[ $3 == early && -v left_to_late ]]; then choice=(-E "$left_to_late"); fi
  if [[ $2 == 1?0 && -v on_blackwell ]]; then choice=(-R "$on_blackwell"); fi

  case $2 in
    80) lacks+='|needs-sm_90|needs-sm_100|needs-amd' ;;
    90) lacks+='|needs-sm_100|needs-amd' ;;
    1?0) lacks+='|needs-amd' ;;
    gfx*) lacks+='|needs-sm_' ;;
  esac
  echo "== $*"
  # gfx950's scaled products and 4-bit conversions. The tests leave out the kernels that have what the simulator does not name.
  local instruction
  for instruction in mfma_scale f32_fp4 f16_fp4 fp4_f32; do
    if [[ $2 != gfx950 ]] || grep -rqs "$instruction" "$sources/$1" --include='*.cpp'; then continue; fi
    echo "SKIPPED: kernels with $instruction, which $1 lacks"
    export HAUL_TEST_LACKS+=" $instruction"
  done
  build/bin/haul devices | grep "$1" || fail "haul found no simulated GPU"
  run_tests build --label-regex device --label-exclude "$lacks" "${choice[@]}" | tee "$log" || exit
  if grep -q '(Skipped)' "$log"; then fail "tests were skipped under $*"; fi
)

need_suite_tools
build build all
ready=() failed=() passed=0
for name in ptxsim gcnsim; do
  if prepare "$name"; then ready+=("$name"); fi
done
((${#ready[@]})) || exit 77

for run in "${runs[@]}"; do
  read -r chip landing order <<<"$run"
  name=ptxsim
  if [[ $chip == gfx* ]]; then name=gcnsim; fi
  [[ ${ready[*]} == *$name* ]] || continue
  if simulate "$name" "$chip" "$landing" "$order"; then passed=$((passed + 1)); else failed+=("failed under $name $run"); fi
done
((${#failed[@]} == 0)) || fail "${failed[@]}"
echo "The device tests passed in $passed of ${#runs[@]} simulator settings, under ${ready[*]}."
