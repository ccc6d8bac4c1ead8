"""The reference kernels in Triton, compiled on request with no GPU, or timed on one.

The first line of output is Triton's version, and then any variables of the environment that steer it. Each line of input,
"KERNEL TARGET name=value...", is answered by a line with the CPU seconds, the bytes of the PTX or AMD assembly and the bytes of
shared memory, and then by the assembly.

With "device" for the target, the kernel runs on the first GPU, which needs PyTorch. The answer is the seconds that one launch
takes there, or -1 if PyTorch has no GPU, and no bytes. For the kernels of attention_peer.py, "peer=NAME" chooses triton, cudnn or
pytorch, and -1 may also mean that this one cannot run it.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# haul's compiles carry no line information either. In all else Triton keeps its own defaults.
os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")

import attention_peer
import gemm_peer
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend


@functools.cache
def ptx_version() -> int | None:
    """That of the toolkit's ptxas, which assembles both sides' code. Left to itself, Triton writes for a later one of its own."""
    from triton.backends.nvidia.compiler import ptx_get_version

    ptxas = shutil.which("ptxas") or shutil.which("ptxas", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")
    release = ptxas and re.search(r"release (\d+\.\d+)", subprocess.check_output([ptxas, "--version"], text=True))
    return int(ptx_get_version(release[1])) if release else None


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, rows: tl.tensor, COLS: tl.constexpr, TILES: tl.constexpr, STAGES: tl.constexpr) -> None:
    first = tl.program_id(0) * TILES
    columns = tl.arange(0, COLS)
    for row in tl.range(first, tl.minimum(first + TILES, rows), num_stages=STAGES):
        values = tl.load(x + row * COLS + columns).to(tl.float32)
        powers = tl.exp(values - tl.max(values))
        tl.store(y + row * COLS + columns, (powers / tl.sum(powers)).to(y.dtype.element_ty))


@triton.jit
def rmsnorm(
    x: tl.tensor, w: tl.tensor, y: tl.tensor, rows: tl.tensor, COLS: tl.constexpr, TILES: tl.constexpr, STAGES: tl.constexpr
) -> None:
    first = tl.program_id(0) * TILES
    columns = tl.arange(0, COLS)
    weights = tl.load(w + columns).to(tl.float32)
    for row in tl.range(first, tl.minimum(first + TILES, rows), num_stages=STAGES):
        values = tl.load(x + row * COLS + columns).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values) / COLS + 1e-6)
        tl.store(y + row * COLS + columns, (values * scale * weights).to(y.dtype.element_ty))


@triton.jit
def transpose(x: tl.tensor, y: tl.tensor, rows: tl.tensor, cols: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> None:
    i = tl.program_id(1) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    j = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)[None, :]
    inside = (i < rows) & (j < cols)
    tl.store(y + j * rows + i, tl.load(x + i * cols + j, inside), inside)


@triton.jit
def cells(x: tl.tensor, i: tl.tensor, j: tl.tensor, rows: tl.tensor, cols: tl.tensor) -> tl.tensor:
    return tl.load(x + i * cols + j, (i >= 0) & (i < rows) & (j >= 0) & (j < cols), 0.0).to(tl.float32)


@triton.jit
def stencil(x: tl.tensor, y: tl.tensor, rows: tl.tensor, cols: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> None:
    i = tl.program_id(1) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    j = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)[None, :]
    total = cells(x, i - 1, j, rows, cols) + cells(x, i + 1, j, rows, cols) + cells(x, i, j, rows, cols)
    total += cells(x, i, j - 1, rows, cols) + cells(x, i, j + 1, rows, cols)
    tl.store(y + i * cols + j, (total * 0.2).to(y.dtype.element_ty), (i < rows) & (j < cols))


@dataclass
class Request:
    kernel: str
    target: GPUTarget
    element: str
    settings: dict[str, int]

    @classmethod
    def parse(cls, line: str) -> Request:
        kernel, chip, *rest = line.split()
        values = dict(setting.split("=") for setting in rest)
        target = GPUTarget("cuda", int(chip[3:]), 32) if chip.startswith("sm_") else GPUTarget("hip", chip, 64)
        dtype = values.pop("dtype")
        element = "fp8e4nv" if dtype == "f8e4m3" else re.sub("^f", "fp", dtype)
        return cls(kernel, target, element, {name: int(value) for name, value in values.items()})


@dataclass
class Choice:
    function: Any
    types: dict[str, str]
    constants: dict[str, object]
    options: dict[str, int] = field(default_factory=dict)

    def source(self, target: GPUTarget) -> ASTSource:
        """With what Triton's launcher finds in large, aligned arguments: multiples of 16, and on AMD less than 2 GiB."""
        facts: dict[tuple[int], list[list[str | int]]] = {}
        for index, kind in enumerate(self.types.values()):
            if not kind.startswith("tensordesc"):
                facts[(index,)] = [["tt.divisibility", 16]]
            if kind.startswith("*") and target.backend == "hip":
                facts[(index,)].append(["tt.pointer_range", 32])
        return ASTSource(self.function, self.types | dict.fromkeys(self.constants, "constexpr"), self.constants, facts)


def choose_gemm(request: Request, options: dict[str, int]) -> Choice:
    settings, element, has_maps = request.settings, request.element, request.target.arch in (90, 100)
    m, n, k = (settings["tile_" + axis] for axis in "mnk")

    def tiled(element: str, *box: int) -> str:
        return f"tensordesc<{element}{list(box)}>" if has_maps else "*" + element

    constants: dict[str, object] = {"TILE_M": m, "TILE_N": n, "TILE_K": k, "MAPS": has_maps}
    if request.kernel == "gemm":
        turns_a, turns_b, is_float8 = settings["transpose_a"], settings["transpose_b"], element.startswith("fp8")
        types = {"a": tiled(element, *(m, k)[:: 1 - 2 * turns_a]), "b": tiled(element, *(k, n)[:: 1 - 2 * turns_b])}
        types["c"] = tiled("i32" if element == "i8" else "bf16" if is_float8 else element, m, n)
        if element in ("fp16", "bf16") and not turns_a and not turns_b:
            function = gemm_peer.plain_gemm_by_tensor_maps if constants.pop("MAPS") else gemm_peer.plain_gemm
            if has_maps:
                constants["ROLES"] = "roles" in settings
            return Choice(function, types | dict.fromkeys("mnk", "i32"), constants, options)
        constants |= {"TRANSPOSE_A": turns_a, "TRANSPOSE_B": turns_b, "PRECISION": "tf32" if settings["tf32"] else "ieee"}
        constants["SUMS"] = {"i8": tl.int32, "fp64": tl.float64}.get(element, tl.float32)
        # Triton's own default is the fast way, so it is told to sum as precisely as haul does.
        constants["IMPRECISE"] = min(k, 128) if is_float8 and has_maps and not settings["fast_sums"] else None
    elif request.kernel == "w4_gemm":
        types = {"a": tiled(element, m, k), "w": tiled("u8", n, k // 2), "scale": "*" + element, "c": tiled(element, m, n)}
    elif request.kernel == "grouped_gemm":
        types = {"a": tiled(element, m, k), "b": tiled(element, n, k), "tiles": "*i32", "c": "*" + element}
    else:
        depth, scales = (128, "*fp32") if request.kernel == "scaled_gemm" else (k, "*u8")
        types = {"a": tiled("fp8e4nv", m, depth), "b": tiled("fp8e4nv", n, depth), "a_scale": scales, "b_scale": scales}
        types["c"] = tiled(element, m, n)
    return Choice(getattr(gemm_peer, request.kernel), types | dict.fromkeys("mnk", "i32"), constants, options)


def choose(request: Request) -> Choice:
    settings, pointer = request.settings, "*" + request.element
    options = {"num_warps": settings["threads"] // request.target.warp_size, "num_stages": settings["stages"]}
    if request.target.backend == "cuda" and (version := ptx_version()):
        options["ptx_version"] = version
    if "mfma" in settings:
        options["matrix_instr_nonkdim"] = settings["mfma"]
    if request.kernel == "softmax":
        constants: dict[str, object] = {name.upper(): settings[name] for name in ("cols", "tiles", "stages")}
        return Choice(softmax, {"x": pointer, "y": pointer, "rows": "i32"}, constants, options)

    if request.kernel == "attention":
        m, n, d, has_maps = settings["m"], settings["n"], settings["d"], request.target.arch in (90, 100)
        types = {x: f"tensordesc<{request.element}[{m if x == 'q' else n}, {d}]>" if has_maps else pointer for x in "qkv"}
        constants = {"M": m, "N": n, "D": d, "CAUSAL": settings["causal"], "MAPS": has_maps, "ROLES": "roles" in settings}
        return Choice(attention_peer.forward, types | {"o": pointer, "lse": "*fp32", "length": "i32"}, constants, options)

    return choose_gemm(request, options)


def compile_to_assembly(request: Request) -> tuple[bytes, int]:
    """The assembly and the bytes of shared memory, by the stages of triton.compile but without its cache and its files."""
    choice, backend = choose(request), make_backend(request.target)
    source, options = choice.source(request.target), backend.parse_options(choice.options)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    module = source.make_ir(
        request.target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
    )
    metadata = {"target": request.target, **vars(options)}
    for stage in list(stages.values())[:-1]:
        module = stage(module, metadata)
    return str(module).encode(), metadata["shared"]


Tensor = Any  # PyTorch's, which only a GPU host has


def launches_of(kernel: str, x: Tensor, w: Tensor, y: Tensor, rows: int, cols: int) -> list[Callable[[], object]]:
    """The configurations that Triton's version may choose from."""
    if kernel in ("softmax", "rmsnorm"):
        function, arrays = (softmax, (x, y)) if kernel == "softmax" else (rmsnorm, (x, w, y))
        return [
            functools.partial(function[(triton.cdiv(rows, tiles),)], *arrays, rows, cols, tiles, stages, num_warps=warps)
            for tiles, stages in ((1, 1), (8, 3))
            for warps in (4, 8, 16)
        ]
    function = transpose if kernel == "transpose" else stencil
    return [
        functools.partial(function[(triton.cdiv(cols, width), triton.cdiv(rows, height))], x, y, rows, cols, height, width)
        for height, width in ((4, 256), (16, 128), (32, 32), (64, 64))
    ]


def seconds_of(launch: Callable[[], object]) -> float:
    """As bench_device_time measures it."""
    import torch

    repeats = 4
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    launch()
    start.record()
    for _ in range(repeats):
        launch()
    end.record()
    end.synchronize()
    return float(1e-3 * start.elapsed_time(end) / repeats)


@functools.lru_cache(maxsize=3)
def fastest_launch(line: str) -> Callable[[], object] | None:
    try:
        import torch
    except ImportError:
        return None
    kernel, _, *rest = line.split()
    if not torch.cuda.is_available():
        return None
    values = dict(setting.split("=") for setting in rest)
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[values.pop("dtype")]
    if peer := values.pop("peer", None):
        like = torch.empty(0, dtype=dtype, device="cuda")
        launches = attention_peer.right_launches(kernel, peer, {name: int(value) for name, value in values.items()}, like)
        return min(launches, key=seconds_of, default=None)
    rows, cols = int(values["rows"]), int(values["cols"])
    x, w, y = (torch.rand(count, dtype=dtype, device="cuda") for count in (rows * cols, cols, rows * cols))
    return min(launches_of(kernel, x, w, y, rows, cols), key=seconds_of)


def main() -> None:
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")
    steering = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("TRITON_HIP_", "AMDGCN_USE_"))]
    print(triton.__version__, *steering, flush=True)
    for line in sys.stdin:
        if line.split()[1] == "device":
            launch = fastest_launch(line)
            print(seconds_of(launch) if launch else -1, 0, 0, flush=True)
            continue
        request = Request.parse(line)
        start = time.process_time()
        assembly, shared = compile_to_assembly(request)
        sys.stdout.buffer.write(f"{time.process_time() - start} {len(assembly)} {shared}\n".encode() + assembly)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
