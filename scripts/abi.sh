#!/usr/bin/env bash
# Compares libhaul.so's functions and structs with the record in abi/, or with --record replaces that.
# tests/project/test_api.py does the same for the constants and the Python API.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

[[ ${1:---record} == --record ]] || fail "usage: ./dev abi [--record]"
have abidiff || missing+=(abigail-tools)
need_toolchain
configure build/abi -DCMAKE_BUILD_TYPE=Debug
build build/abi haul
abidw --headers-dir include/haul --drop-private-types --exported-interfaces-only --drop-undefined-syms --no-architecture \
  --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs --short-locs --no-parameter-names --type-id-style hash \
  --out-file build/abi/libhaul.abi build/abi/lib/libhaul.so

if [[ -f abi/libhaul.abi ]]; then
  abidiff --no-added-syms --suppressions abi/allowed.ini abi/libhaul.abi build/abi/libhaul.abi ||
    fail "this change would break programs that were built against a release"
fi
if (($#)); then
  cp build/abi/libhaul.abi abi
  need_suite_tools
  build build haul-python
  PYTHONPATH=build/python PYTHONDONTWRITEBYTECODE=1 "$venv/bin/python" tests/project/test_api.py
elif [[ -f abi/libhaul.abi ]]; then
  echo "The ABI keeps all $(grep -c '<elf-symbol ' abi/libhaul.abi) recorded functions."
else
  fail "there is no abi/libhaul.abi"
fi
