"""Prints the median CPU seconds that a new Python process takes to its first PTX: from haul's text, from a `@haul.jit` function,
and from NVRTC, or 0 without that. NVRTC is called through ctypes, which starts faster than any binding of it.

The argument is the number of rounds. As in an installed package, the modules' bytecode is kept, from a round before those.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TEXT = """import haul
text = "haul 1; kernel k(x: read f32[?], y: write f32[?]) { grid(1); y[thread_id(0)] = x[thread_id(0)] }"
assert haul.parse(text).compile("sm_90").binary()
"""

JIT = """import haul
class Array:
    __cuda_array_interface__ = {"shape": (128,), "typestr": "<f4", "data": (1 << 20, False), "version": 3}
@haul.jit
def k(x: haul.In, y: haul.Out):
    at = 128 * haul.blocks(1)
    y[at : at + 128] = x[at : at + 128].read()
assert k.variant(Array(), Array(), target="sm_90").binary()
"""

NVRTC = """import ctypes, sys
nvrtc, program = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
source = b'extern "C" __global__ void k(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x]; }'
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"k.cu", 0, None, None)
assert nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=compute_90")) == 0
"""


def seconds_of(script: Path, library: str) -> float:
    """Neither side finds anything in a cache."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"HAUL_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        child = subprocess.Popen([sys.executable, script, library], env=settings)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"this failed:\n{script.read_text()}")
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    library = max(map(str, Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64").glob("libnvrtc.so.??")), default="")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PYTHONPATH=os.pathsep.join(sys.path), PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")
        scripts = [Path(folder, f"side{index}.py") for index in range(3 if library else 2)]
        for script, source in zip(scripts, (TEXT, JIT, NVRTC), strict=False):
            script.write_text(source)
        rounds = [[seconds_of(script, library) for script in scripts] for _ in range(1 + int(sys.argv[1]))]
    print(*map(statistics.median, zip(*rounds[1:], strict=True)), 0)


if __name__ == "__main__":
    main()
