"""Writes the package's cffi declarations from the C headers: generate.py HEADER_FOLDER OUTPUT.py"""

import re
import sys
from pathlib import Path

from cffi import FFI


def declarations(header: Path, seen: set[str]) -> str:
    """The header's declarations, after those of the headers that it includes and that have not been seen."""
    if header.name in seen:
        return ""
    seen.add(header.name)
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL).replace("\\\n", "")
    included = [declarations(header.with_name(name), seen) for name in re.findall(r'#include "haul/(\w+\.h)"', text)]
    return "".join(included) + re.sub(r"^#.*|HAUL_API", "", text, flags=re.MULTILINE)


def main(folder: str, output: str) -> None:
    ffi = FFI()
    ffi.cdef(declarations(Path(folder, "haul.h"), set()))
    ffi.cdef(Path(__file__).with_name("dlpack.cdef").read_text())
    ffi.set_source("haul._declarations", None)
    ffi.emit_python_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
