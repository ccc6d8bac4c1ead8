"""Random tile programs give what NumPy gives, and the checker finds nothing in them.

Each device gets its own seeds for each kind of program. HAUL_TEST_SEEDS=100-200 runs those instead, on every device.
"""

import itertools
import os
import zlib

import ml_dtypes
import numpy as np
import pytest
from issued_programs import IssuedProducts
from product_programs import AttentionLoop, LargeResult
from tile_programs import FLOATS_OF_8, LIMITS, SMALL, Program, size_of

import haul

KINDS = {Program: (6, 16), AttentionLoop: (4, 12), LargeResult: (1, 2), IssuedProducts: (24, 24)}  # seeds on a model, on a GPU
OPS = {"add": np.add, "min": np.minimum, "max": np.maximum, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
STORED_AS = {name: np.dtype(f"{name[0]}{size_of(name)}") for name in LIMITS if name not in ("bf16", *FLOATS_OF_8)}
STORED_AS |= {"bf16": ml_dtypes.bfloat16, "f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}
STORED_AS |= {"f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz, "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz}


def best(one, other):
    select = haul.select if isinstance(one[0], haul.Value) else np.where
    wins = (one[0] > other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
    return select(wins, one[0], other[0]), select(wins, one[1], other[1])


def then(first, second):
    return first[0] * second[0] % 11, (first[1] * second[0] + second[1]) % 11


def scan(combine, tiles, dim, reverse=False):
    tiles = [np.array(tile) for tile in np.broadcast_arrays(*tiles)]
    lines = [np.moveaxis(tile, dim, 0)[:: -1 if reverse else 1] for tile in tiles]
    for at in range(1, len(lines[0])):
        lines[0][at], lines[1][at] = combine([line[at - 1] for line in lines], [line[at] for line in lines])
    return tiles


def reduce(combine, tiles, dim, keepdims):
    return [tile.take([-1], dim) for tile in scan(combine, tiles, dim)]


def accumulate(op, tile, dim, reverse):
    return np.flip(OPS[op].accumulate(np.flip(tile, dim), dim), dim) if reverse else OPS[op].accumulate(tile, dim)


def overlap(array, origin, shape):
    """Which elements of a window lie inside the array, and where."""
    leading = [np.zeros(shape, int)] * (array.ndim - len(shape))
    places = [start + index for start, index in zip(origin, [*leading, *np.indices(shape)], strict=True)]
    inside = np.all([(place >= 0) & (place < extent) for place, extent in zip(places, array.shape, strict=True)], axis=0)
    return inside, tuple(place[inside] for place in places)


def window(array, origin, shape, fill):
    tile, (inside, places) = np.full(shape, fill or 0), overlap(array, origin, shape)
    tile[inside] = array[places]
    return tile


def put(array, origin, tile, adds):
    inside, places = overlap(array, origin, tile.shape)
    array[places] = array[places] * adds + tile[inside]


def cast(value, type):
    if not isinstance(value, int | np.ndarray):
        return value.to(getattr(haul, type))
    return np.atleast_1d(value).astype(np.int64).astype(STORED_AS[type]).astype(np.int64) if type[0] in "iu" else value


def dot(left, right, sums=0, left_scales=1, right_scales=1, tf32=False):
    of_left, of_right, depth = np.atleast_2d(left_scales), np.atleast_2d(right_scales), left.shape[1]
    left = left * of_left.astype(int).repeat(depth // of_left.shape[1], 1)
    return left @ (right * of_right.astype(int).repeat(depth // of_right.shape[0], 0)) + sums


def evaluated(program, arrays):
    """The arrays afterwards, and the printed lines."""
    names, lines = {name: array.copy() for name, array in arrays.items()}, []
    functions = {"select": np.where, "maximum": np.maximum, "minimum": np.minimum, "fast_exp2": np.exp2, "concat": np.concatenate}
    functions |= {"iota": np.arange, "dot": dot, "three": 3}
    functions["note_print"] = lambda template, *tiles: lines.extend(template.format(*each) for each in np.broadcast(*tiles))
    exec(program.text(1), globals() | functions, names)
    return {name: names[name] for name in arrays}, lines


def random_tiles(b, program):
    names = {"b": b, "three": b.param("three", haul.i32), "best": best, "then": then, "cast": cast, "np": np, "dot": b.dot}
    for name, (shape, type, access, is_aligned) in program.arrays.items():
        names[name] = b.view(name, getattr(haul, type), len(shape), access, rows_aligned=16 if is_aligned else None)
    b.block(program.warps * program.target.warp_size)
    b.grid(program.blocks)
    if program.blocks > 1:
        b.cluster(program.blocks)
    exec(program.text(0), {name: getattr(haul, name) for name in haul.__all__} | names)


def stored(numbers, type, is_aligned):
    """Rows that are said to be aligned lie in wider ones."""
    width = -(-numbers.shape[-1] // 16) * 16 if is_aligned else numbers.shape[-1]
    array = np.zeros((*numbers.shape[:-1], width), STORED_AS[type])[..., : numbers.shape[-1]]
    array[:] = numbers
    return array


def check(device, program):
    random = np.random.default_rng(1)
    numbers = {
        name: random.integers(0 if type[0] == "u" else -SMALL, SMALL + 1, shape)
        for name, (shape, type, *_) in program.arrays.items()
    }
    arrays = {name: stored(numbers[name], type, is_aligned) for name, (_, type, _, is_aligned) in program.arrays.items()}
    function = device.load(haul.build(random_tiles, program), haul.CompileOptions(verify=True))
    launch = function(three=3, checks=haul.Checks(early_copies=program.chance(0.25), seed=program.between(0, 2)), **arrays)
    results, lines = evaluated(program, numbers)
    if device.info.backend == "cpu":
        assert sorted(launch.output.splitlines()) == sorted(lines)
    for name, expected in results.items():
        np.testing.assert_array_equal(arrays[name].astype(np.float64), expected, name)


def cases():
    devices = {info.id: info.target for info in haul.list_devices() if info.backend != "cpu"}
    if os.environ.get("HAUL_TEST_DEVICES") != "gpu":
        chips = [target for target in haul.list_targets() if target.name != "sm_110"]  # sm_100 stands for it
        devices |= {f"cpu:{name}": name for name in {target.family: target.name for target in reversed(chips)}.values()}
    first, _, last = os.environ.get("HAUL_TEST_SEEDS", "").partition("-")
    for name, (kind, counts) in itertools.product(devices, KINDS.items()):
        if kind is IssuedProducts and "tensor_memory" not in haul.find_target(devices[name]).matrix_units:
            continue
        own, count = zlib.crc32(name.encode()) % 1000 * 100, counts[not name.startswith("cpu")]
        for seed in range(int(first), int(last or first) + 1) if first else range(own, own + count):
            yield pytest.param(name, kind, seed, id=f"{name}-{kind.__name__}-{seed}")


@pytest.mark.parametrize(("name", "kind", "seed"), list(cases()))
def test_agrees_with_numpy(name, kind, seed):
    device = haul.Device(name)
    program = kind(seed, haul.find_target(device.info.target))
    print(f"{program.warps} warps", *(f"{n:3} {line}" for n, line in enumerate(program.text(0).splitlines(), 1)), sep="\n")
    check(device, program)


def test_the_loops_reach_the_passes_that_they_are_for():
    missing = {"runs in the next trip", "this loop is split", "warpgroups take turns", "and a producer warp", "not wgmma"}
    for seed in range(48):
        program = haul.build(random_tiles, AttentionLoop(seed, haul.find_target("sm_90"))).compile("sm_90")
        if not (missing := {words for words in missing if words not in program.text("report")}):
            break
    assert not missing


def test_the_issued_products_reach_every_way_of_handing_over():
    missing = {"the sums have two slots", "threads make have two slots", "at a time in turn", "are paired", "are not paired"}
    for seed in range(96):
        program = haul.build(random_tiles, IssuedProducts(seed, haul.find_target("sm_100"))).compile("sm_100")
        if not (missing := {words for words in missing if words not in program.text("report")}):
            break
    assert not missing
