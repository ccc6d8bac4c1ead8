"""Attention, its backward pass and decode in Triton, and the ways to launch those and PyTorch's. triton_peer.py drives them.

Lengths are multiples of the tiles, and there are as many rows as keys, so these kernels mask only the diagonal.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

Tensor = Any  # PyTorch's
Launch = Callable[[], object]
LOG2_E = tl.constexpr(math.log2(math.e))


@triton.jit
def tile_of(x: tl.tensor, top: tl.tensor, ROWS: tl.constexpr, D: tl.constexpr, MAPS: tl.constexpr) -> tl.tensor:
    if MAPS:
        return x.load([top, 0])
    else:
        return tl.load(x + top * D + (tl.arange(0, ROWS)[:, None] * D + tl.arange(0, D)[None, :]))


@triton.jit
def attend(
    products: tl.tensor, values: tl.tensor, sums: tl.tensor, total: tl.tensor, peak: tl.tensor, D: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """One step of the online softmax. As in Triton's tutorial, the scale and the subtraction are one FMA."""
    scale: tl.constexpr = LOG2_E / D**0.5
    risen = tl.maximum(peak, tl.max(products, 1) * scale)
    weights, shrink = tl.exp2(products * scale - risen[:, None]), tl.exp2(peak - risen)
    return tl.dot(weights.to(values.dtype), values, sums * shrink[:, None]), total * shrink + tl.sum(weights, 1), risen


@triton.jit
def forward(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    lse: tl.tensor,
    length: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
    MAPS: tl.constexpr,
    ROLES: tl.constexpr = False,
) -> None:
    """With MAPS, q, k and v are tensor descriptors of all the heads' rows. ROLES asks for warp specialisation."""
    first, top = tl.program_id(1) * length, (tl.num_programs(0) - 1 - tl.program_id(0)) * M
    rows, queries = top + tl.arange(0, M), tile_of(q, first + top, M, D, MAPS)
    sums, total, peak = tl.zeros((M, D), tl.float32), tl.zeros((M,), tl.float32), tl.full((M,), -3e38, tl.float32)
    for key in tl.range(0, top if CAUSAL else length, N, warp_specialize=ROLES):
        products = tl.dot(queries, tile_of(k, first + key, N, D, MAPS).T)
        sums, total, peak = attend(products, tile_of(v, first + key, N, D, MAPS), sums, total, peak, D)
    if CAUSAL:
        for key in range(top, top + M, N):
            products = tl.dot(queries, tile_of(k, first + key, N, D, MAPS).T)
            products = tl.where(key + tl.arange(0, N)[None, :] <= rows[:, None], products, -math.inf)
            sums, total, peak = attend(products, tile_of(v, first + key, N, D, MAPS), sums, total, peak, D)
    tl.store(o + (first + rows)[:, None] * D + tl.arange(0, D)[None, :], (sums / total[:, None]).to(o.dtype.element_ty))
    tl.store(lse + first + rows, (peak + tl.log2(total)) / LOG2_E)


@triton.jit
def backward(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    do: tl.tensor,
    lse: tl.tensor,
    deltas: tl.tensor,
    dq: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    length: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    D: tl.constexpr,
) -> None:
    """Not causal. As in Triton's tutorial, a block takes N keys for dk and dv, and then N rows for dq, so it needs no atomics."""
    first, scale = tl.program_id(1) * length, D**-0.5
    own = first + tl.program_id(0) * N
    places = (own + tl.arange(0, N))[:, None] * D + tl.arange(0, D)[None, :]
    keys, values = tl.load(k + places), tl.load(v + places)
    key_sums, value_sums = tl.zeros((N, D), tl.float32), tl.zeros((N, D), tl.float32)
    for top in range(first, first + length, M):
        rows, queries, pulls = top + tl.arange(0, M), tile_of(q, top, M, D, False), tile_of(do, top, M, D, False)
        weights = tl.exp2(tl.dot(keys, queries.T) * (scale * LOG2_E) - tl.load(lse + rows)[None, :] * LOG2_E)
        value_sums = tl.dot(weights.to(keys.dtype), pulls, value_sums)
        slopes = weights * (tl.dot(values, pulls.T) - tl.load(deltas + rows)[None, :])
        key_sums = tl.dot(slopes.to(keys.dtype), queries, key_sums)
    tl.store(dk + places, (key_sums * scale).to(keys.dtype))
    tl.store(dv + places, value_sums.to(keys.dtype))

    own_queries, own_pulls, sums = tl.load(q + places), tl.load(do + places), tl.zeros((N, D), tl.float32)
    level, delta = tl.load(lse + own + tl.arange(0, N))[:, None] * LOG2_E, tl.load(deltas + own + tl.arange(0, N))[:, None]
    for key in range(first, first + length, M):
        seen = tile_of(k, key, M, D, False)
        shares = tl.exp2(tl.dot(own_queries, seen.T) * (scale * LOG2_E) - level)
        sums = tl.dot((shares * (tl.dot(own_pulls, tile_of(v, key, M, D, False).T) - delta)).to(seen.dtype), seen, sums)
    tl.store(dq + places, (sums * scale).to(keys.dtype))


@triton.jit
def row_products(o: tl.tensor, do: tl.tensor, deltas: tl.tensor, M: tl.constexpr, D: tl.constexpr) -> None:
    top = tl.program_id(0) * M
    products = tile_of(o, top, M, D, False).to(tl.float32) * tile_of(do, top, M, D, False).to(tl.float32)
    tl.store(deltas + top + tl.arange(0, M), tl.sum(products, 1))


@triton.jit
def decode(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    table: tl.tensor,
    parts: tl.tensor,
    levels: tl.tensor,
    span: tl.tensor,
    GROUP: tl.constexpr,
    PAGE: tl.constexpr,
    D: tl.constexpr,
) -> None:
    """The grid is the kv heads, the spans of `span` full pages, and the sequences. A group has at most 16 heads."""
    source, split, batch = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    sources, splits, columns = tl.num_programs(0), tl.num_programs(1), tl.arange(0, D)[None, :]
    heads, real = (batch * sources + source) * GROUP + tl.arange(0, 16), tl.arange(0, 16) < GROUP
    queries = tl.load(q + heads[:, None] * D + columns, real[:, None], 0.0)
    sums, total, peak = tl.zeros((16, D), tl.float32), tl.zeros((16,), tl.float32), tl.full((16,), -3e38, tl.float32)
    for i in range(span):
        page = tl.load(table + (batch * splits + split) * span + i).to(tl.int64)
        places = ((page * PAGE + tl.arange(0, PAGE)[:, None]) * sources + source) * D + columns
        sums, total, peak = attend(tl.dot(queries, tl.load(k + places).T), tl.load(v + places), sums, total, peak, D)
    tl.store(parts + (heads * splits + split)[:, None] * D + columns, sums / total[:, None], real[:, None])
    tl.store(levels + heads * splits + split, peak + tl.log2(total), real)


@triton.jit
def combine(parts: tl.tensor, levels: tl.tensor, o: tl.tensor, SPLITS: tl.constexpr, D: tl.constexpr) -> None:
    level = tl.load(levels + tl.program_id(0) * SPLITS + tl.arange(0, SPLITS))
    weights = tl.exp2(level - tl.max(level))
    sums = tl.sum(weights[:, None] * tile_of(parts, tl.program_id(0) * SPLITS, SPLITS, D, False), 0)
    tl.store(o + tl.program_id(0) * D + tl.arange(0, D), (sums / tl.sum(weights)).to(o.dtype.element_ty))


def run_forward(inputs: list[Tensor], causal: bool, m: int, n: int, stages: int, maps: bool) -> tuple[Tensor, Tensor]:
    from triton.tools.tensor_descriptor import TensorDescriptor

    q, k, v = inputs
    batch, heads, length, d = q.shape
    o, lse = q.new_empty(q.shape), q.new_empty(q.shape[:3], dtype=q[:0].float().dtype)
    views = [TensorDescriptor.from_tensor(x.view(-1, d), [rows, d]) if maps else x for x, rows in ((q, m), (k, n), (v, n))]
    forward[length // m, batch * heads](*views, o, lse, length, m, n, d, causal, maps, num_warps=m // 16, num_stages=stages)
    return o, lse


def run_backward(inputs: list[Tensor], o: Tensor, lse: Tensor, do: Tensor, m: int, n: int, stages: int) -> list[Tensor]:
    batch, heads, length, d = o.shape
    deltas, gradients = lse.new_empty(lse.shape), [x.new_empty(x.shape) for x in inputs]
    row_products[(lse.numel() // m,)](o, do, deltas, m, d)
    backward[length // n, batch * heads](
        *inputs, do, lse, deltas, *gradients, length, m, n, d, num_warps=n // 16, num_stages=stages
    )
    return gradients


def run_decode(q: Tensor, k: Tensor, v: Tensor, table: Tensor, splits: int, stages: int) -> list[Tensor]:
    (batch, heads, d), (_, page, sources, _), wide = q.shape, k.shape, q[:0].float()
    o, parts, levels = q.new_empty(q.shape), wide.new_empty((batch, heads, splits, d)), wide.new_empty((batch, heads, splits))
    span = table.shape[1] // splits
    decode[sources, splits, batch](q, k, v, table, parts, levels, span, heads // sources, page, d, num_stages=stages)
    combine[(batch * heads,)](parts, levels, o, splits, d)
    return [o]


def by_pytorch(backend: str, inputs: list[Tensor], causal: bool) -> list[Tensor]:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    q, k, v = inputs
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if backend == "cudnn" else SDPBackend.FLASH_ATTENTION):
        return [torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=k.shape[1] < q.shape[1])]


def random(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape).uniform_(-1, 1)


def forward_launches(peer: str, inputs: list[Tensor], causal: bool) -> list[Launch]:
    import torch

    if peer != "triton":
        return [functools.partial(by_pytorch, peer, inputs, causal)]
    has_maps = not inputs[0].is_cuda or (bool(torch.version.cuda) and torch.cuda.get_device_capability()[0] >= 9)
    tiles = [(128, n, stages, maps) for n in (128, 64) for stages in (2, 3) for maps in {False, has_maps}]
    return [functools.partial(run_forward, inputs, causal, *tile) for tile in tiles]


def backward_launches(peer: str, inputs: list[Tensor], do: Tensor) -> list[Launch]:
    import torch

    if peer != "triton":
        leaves = [x.detach().requires_grad_() for x in inputs]
        return [functools.partial(torch.autograd.grad, by_pytorch(peer, leaves, False), leaves, do, retain_graph=True)]
    o, lse = run_forward(inputs, False, 64, 64, 2, False)
    tiles = [(m, n, stages) for m, n in ((32, 128), (64, 128), (64, 64)) for stages in (2, 3)]
    return [functools.partial(run_backward, inputs, o, lse, do, *tile) for tile in tiles]


def decode_launches(peer: str, q: Tensor, k: Tensor, v: Tensor, table: Tensor) -> list[Launch]:
    if peer == "triton":
        return [functools.partial(run_decode, q, k, v, table, splits, stages) for splits in (2, 4, 8, 16) for stages in (2, 3, 4)]
    # PyTorch's attention has no pages, so it gets each sequence in one piece.
    inputs = [q[:, :, None], *(x[table].flatten(1, 2).transpose(1, 2) for x in (k, v))]
    return [functools.partial(by_pytorch, peer, inputs, False)]


def problem(kernel: str, sizes: dict[str, int], like: Tensor) -> Callable[[str], list[Launch]]:
    """Makes random data of the type and on the device of `like`, and gives each peer's ways to run the kernel on it."""
    import torch

    batch, heads, d = sizes["batch"], sizes["heads"], sizes["d"]
    if kernel == "decode":
        q, (k, v) = 8 * random(like, batch, heads, d), random(like, 2, sizes["pages"], sizes["page"], sizes["kv_heads"], d)
        table = torch.randperm(sizes["pages"], dtype=torch.int32, device=like.device)[: batch * sizes["most"]].view(batch, -1)
        return lambda peer: decode_launches(peer, q, k, v, table)
    *inputs, do = (scale * random(like, batch, heads, sizes["rows"], d) for scale in (8, 1, 1, 1))
    if kernel == "attention":
        return lambda peer: forward_launches(peer, inputs, bool(sizes["causal"]))
    return lambda peer: backward_launches(peer, inputs, do)


def right_launches(kernel: str, peer: str, sizes: dict[str, int], like: Tensor) -> list[Launch]:
    """Those of a peer's ways that this device can run. One whose results differ from PyTorch's is an error."""
    try:
        launches_of = problem(kernel, sizes, like)
        launches = launches_of(peer)
        expected: Any = launches_of("pytorch")[0]()
    except RuntimeError as error:
        print(f"{peer} cannot run {kernel}: {error}", file=sys.stderr)
        return []
    right = []
    for launch in launches:
        try:
            results: Any = launch()
        except (RuntimeError, triton.OutOfResources) as error:
            print(f"{peer} cannot run a version of {kernel}: {error}", file=sys.stderr)
            continue
        for got, wanted in zip(results, expected, strict=False):
            if not (got.flatten().float() - wanted.flatten().float()).abs().max() <= 0.05 * wanted.abs().max():
                raise ArithmeticError(f"{peer}'s {kernel} differs from PyTorch's")
        right.append(launch)
    return right
