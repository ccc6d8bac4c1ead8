#!/usr/bin/env bash
# Packs the command, the benchmarks and the tests labelled `device` for a GPU host that has no LLVM, no Check and no network.
# All of them share one libhaul.so, which holds LLVM.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

folder=build/bundle stage=build/bundle/haul-bundle archive=build/haul-bundle.tar.xz most_mib=40

have xz || missing+=(xz-utils)
need_test_tools
configure $folder -DHAUL_STATIC_LLVM=ON -DHAUL_TESTS_USE_SHARED=ON
# The benchmarks run in full, so their smoke test stays behind.
mapfile -t programs < <(ctest --test-dir $folder -N -L device -E '^bench_' |
  sed -n -e 's|^ *Test *#.*: example_|examples/|p' -e 's|^ *Test *#.*: |tests/|p')
programs+=(bin/haul-bench bin/haul-alone)
build $folder haul-command "${programs[@]#*/}"
programs+=(bin/haul lib/haul-worker)

rm -rf $stage
mkdir -p $stage/lib/spare
cp scripts/bundle-run.sh $stage/run
cp LICENSE $stage
for program in "${programs[@]}" lib/libhaul.so.0 lib/libhaul-runtime.so.0; do
  mkdir -p "$stage/${program%/*}"
  strip -o "$stage/$program" "$folder/$program"
done

# The host's own C and C++ runtimes must serve, since its GPU driver uses them too. Any other library comes along as a spare.
(cd $stage && ldd "${programs[@]}") | awk '$2 == "=>" { print $1, $3 }' | sort -u | while read -r name path; do
  case $name in
    libLLVM*) fail "the bundle needs $name" ;;
    libhaul* | libc.* | libm.* | libdl.* | librt.* | libpthread.* | libstdc++.* | libgcc_s.*) ;;
    *) cp "$path" "$stage/lib/spare/$name" ;;
  esac
done

tar -C $folder -c haul-bundle | xz -2 --threads="$jobs" >$archive
size=$(stat -c %s $archive)
((size < most_mib << 20)) || fail "$archive has $size bytes, which is over $most_mib MiB"
echo "$archive has $((size >> 20)) MiB. On a GPU host: tar xf ${archive##*/} && haul-bundle/run"
