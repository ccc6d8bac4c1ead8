"""The GEMMs in Triton. With MAPS, the operands and the result are tensor descriptors, and otherwise pointers.

The plain ones are written out, since their compiles are timed, and each call of a function costs Triton time.
"""

from __future__ import annotations

import triton
import triton.language as tl


@triton.jit
def corner(m: tl.tensor, n: tl.tensor, TILE_M: tl.constexpr, TILE_N: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The block's first row and column. Blocks go down 8 rows of tiles before they go across."""
    in_band = 8 * tl.cdiv(n, TILE_N)
    top = tl.program_id(0) // in_band * 8
    height = tl.minimum(tl.cdiv(m, TILE_M) - top, 8)
    place = tl.program_id(0) % in_band
    return (top + place % height) * TILE_M, place // height * TILE_N


@triton.jit
def plain_gemm(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
) -> None:
    """As in Triton's tutorial, rows and columns past the edge wrap round, so that the loop masks only k."""
    top, left = corner(m, n, TILE_M, TILE_N)
    rows, columns, depths = top + tl.arange(0, TILE_M), left + tl.arange(0, TILE_N), tl.arange(0, TILE_K)
    a += (rows % m)[:, None] * k + depths[None, :]
    b += depths[:, None] * n + (columns % n)[None, :]
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for at in range(0, k, TILE_K):
        inside = depths < k - at
        sums = tl.dot(tl.load(a, inside[None, :], 0.0), tl.load(b, inside[:, None], 0.0), sums)
        a += TILE_K
        b += TILE_K * n
    c += rows[:, None] * n + columns[None, :]
    tl.store(c, sums.to(c.dtype.element_ty), (rows[:, None] < m) & (columns[None, :] < n))


@triton.jit
def plain_gemm_by_tensor_maps(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    ROLES: tl.constexpr = False,
) -> None:
    top, left = corner(m, n, TILE_M, TILE_N)
    trips = tl.cdiv(k, TILE_K)
    tl.assume(trips > 0)  # or ptxas serialises the wgmmas
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for trip in tl.range(trips, warp_specialize=ROLES):
        sums = tl.dot(a.load([top, trip * TILE_K]), b.load([trip * TILE_K, left]), sums)
    c.store([top, left], sums.to(c.dtype))


@triton.jit
def first_places(
    x: tl.tensor,
    first: tl.tensor,
    lines: tl.tensor,
    k: tl.tensor,
    LINES: tl.constexpr,
    DEPTH: tl.constexpr,
    ALONG_K: tl.constexpr,
    MAPS: tl.constexpr,
) -> tl.tensor:
    """Of an operand's first tile, as it is stored. Lines past the edge wrap round, so only k is masked."""
    if MAPS:
        places = first
    elif ALONG_K:
        places = x + ((first + tl.arange(0, LINES)) % lines)[:, None] * k + tl.arange(0, DEPTH)[None, :]
    else:
        places = x + tl.arange(0, DEPTH)[:, None] * lines + ((first + tl.arange(0, LINES)) % lines)[None, :]
    return places


@triton.jit
def fetch(
    x: tl.tensor,
    places: tl.tensor,
    lines: tl.tensor,
    k: tl.tensor,
    at: tl.tensor,
    DEPTH: tl.constexpr,
    ALONG_K: tl.constexpr,
    MAPS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The tile, and the places of the next."""
    if MAPS:
        tile = x.load([places, at] if ALONG_K else [at, places])
    else:
        inside = tl.arange(0, DEPTH) < k - at
        tile = tl.load(places, inside[None, :] if ALONG_K else inside[:, None], 0.0)
        places += DEPTH if ALONG_K else DEPTH * lines
    return tile, places


@triton.jit
def put(c: tl.tensor, sums: tl.tensor, top: tl.tensor, left: tl.tensor, m: tl.tensor, n: tl.tensor, MAPS: tl.constexpr) -> None:
    if MAPS:
        c.store([top, left], sums.to(c.dtype))
    else:
        rows, columns = top + tl.arange(0, sums.shape[0])[:, None], left + tl.arange(0, sums.shape[1])[None, :]
        tl.store(c + rows * n + columns, sums.to(c.dtype.element_ty), (rows < m) & (columns < n))


@triton.jit
def trips_over(k: tl.tensor, TILE_K: tl.constexpr, MAPS: tl.constexpr) -> tl.tensor:
    trips = tl.cdiv(k, TILE_K)
    if MAPS:
        tl.assume(trips > 0)  # or ptxas serialises the wgmmas
    return trips


@triton.jit
def gemm(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    MAPS: tl.constexpr,
    TRANSPOSE_A: tl.constexpr,
    TRANSPOSE_B: tl.constexpr,
    SUMS: tl.constexpr,
    PRECISION: tl.constexpr,
    IMPRECISE: tl.constexpr,
) -> None:
    top, left = corner(m, n, TILE_M, TILE_N)
    in_a = first_places(a, top, m, k, TILE_M, TILE_K, not TRANSPOSE_A, MAPS)
    in_b = first_places(b, left, n, k, TILE_N, TILE_K, TRANSPOSE_B, MAPS)
    sums = tl.zeros((TILE_M, TILE_N), SUMS)
    for trip in range(trips_over(k, TILE_K, MAPS)):
        x, in_a = fetch(a, in_a, m, k, trip * TILE_K, TILE_K, not TRANSPOSE_A, MAPS)
        y, in_b = fetch(b, in_b, n, k, trip * TILE_K, TILE_K, TRANSPOSE_B, MAPS)
        sums = tl.dot(
            x.T if TRANSPOSE_A else x,
            y.T if TRANSPOSE_B else y,
            sums,
            input_precision=PRECISION,
            max_num_imprecise_acc=IMPRECISE,
            out_dtype=SUMS,
        )
    put(c, sums, top, left, m, n, MAPS)


@triton.jit
def scaled_gemm(
    a: tl.tensor,
    b: tl.tensor,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    MAPS: tl.constexpr,
) -> None:
    top, left = corner(m, n, TILE_M, TILE_N)
    in_a = first_places(a, top, m, k, TILE_M, 128, True, MAPS)
    in_b = first_places(b, left, n, k, TILE_N, 128, True, MAPS)
    a_scale += (top + tl.arange(0, TILE_M)) % m * tl.cdiv(k, 128)
    b_scale += left // 128 * tl.cdiv(k, 128)
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for trip in range(trips_over(k, TILE_K, MAPS)):
        for part in tl.static_range(TILE_K // 128):
            block = trip * (TILE_K // 128) + part
            x, in_a = fetch(a, in_a, m, k, block * 128, 128, True, MAPS)
            y, in_b = fetch(b, in_b, n, k, block * 128, 128, True, MAPS)
            sums += tl.dot(x, y.T) * (tl.load(a_scale + block) * tl.load(b_scale + block))[:, None]
    put(c, sums, top, left, m, n, MAPS)


@triton.jit
def mx_gemm(
    a: tl.tensor,
    b: tl.tensor,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    MAPS: tl.constexpr,
) -> None:
    top, left = corner(m, n, TILE_M, TILE_N)
    in_a = first_places(a, top, m, k, TILE_M, TILE_K, True, MAPS)
    in_b = first_places(b, left, n, k, TILE_N, TILE_K, True, MAPS)
    groups = tl.multiple_of(k // 32, TILE_K // 32)
    a_scale = first_places(a_scale, top, m, groups, TILE_M, TILE_K // 32, True, False)
    b_scale = first_places(b_scale, left, n, groups, TILE_N, TILE_K // 32, True, False)
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for trip in range(trips_over(k, TILE_K, MAPS)):
        x, in_a = fetch(a, in_a, m, k, trip * TILE_K, TILE_K, True, MAPS)
        y, in_b = fetch(b, in_b, n, k, trip * TILE_K, TILE_K, True, MAPS)
        sums = tl.dot_scaled(x, tl.load(a_scale), "e4m3", y.T, tl.load(b_scale), "e4m3", sums)
        a_scale += TILE_K // 32
        b_scale += TILE_K // 32
    put(c, sums, top, left, m, n, MAPS)


@triton.jit
def w4_gemm(
    a: tl.tensor,
    w: tl.tensor,
    scale: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    MAPS: tl.constexpr,
) -> None:
    """As haul's does, it computes c' = w a', and scales the sums. TILE_K is at most 128."""
    top, left = corner(m, n, TILE_M, TILE_N)
    half = tl.multiple_of(k // 2, 16)
    in_a = first_places(a, top, m, k, TILE_M, TILE_K, True, MAPS)
    in_w = first_places(w, left, n, half, TILE_N, TILE_K // 2, True, MAPS)
    scale += (left + tl.arange(0, TILE_N)) % n * tl.cdiv(k, 128)
    sums = tl.zeros((TILE_N, TILE_M), tl.float32)
    for trip in range(trips_over(k, TILE_K, MAPS)):
        x, in_a = fetch(a, in_a, m, k, trip * TILE_K, TILE_K, True, MAPS)
        pairs, in_w = fetch(w, in_w, n, half, trip * (TILE_K // 2), TILE_K // 2, True, MAPS)
        weights = tl.interleave(pairs & 15, pairs >> 4).to(x.dtype) - 8
        sums += tl.dot(weights, x.T) * tl.load(scale + trip * TILE_K // 128).to(tl.float32)[:, None]
    put(c, sums.T, top, left, m, n, MAPS)


@triton.jit
def grouped_gemm(
    a: tl.tensor,
    b: tl.tensor,
    tiles: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    MAPS: tl.constexpr,
) -> None:
    """The host has listed each row of tiles in `tiles`: its group, its first row, and its group's end. `c` is a pointer."""
    entry, left = tiles + 3 * (tl.program_id(0) // tl.cdiv(n, TILE_N)), tl.program_id(0) % tl.cdiv(n, TILE_N) * TILE_N
    group, top = tl.load(entry), tl.load(entry + 1)
    in_a = first_places(a, top, m, k, TILE_M, TILE_K, True, MAPS)
    in_b = first_places(b, group * n + left, (group + 1) * n, k, TILE_N, TILE_K, True, MAPS)
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for trip in range(trips_over(k, TILE_K, MAPS)):
        x, in_a = fetch(a, in_a, m, k, trip * TILE_K, TILE_K, True, MAPS)
        y, in_b = fetch(b, in_b, n, k, trip * TILE_K, TILE_K, True, MAPS)
        sums = tl.dot(x, y.T, sums)
    put(c, sums, top, left, tl.load(entry + 2), n, False)
