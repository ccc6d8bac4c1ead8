"""Calling a `@haul.jit` function: its variants, its arguments, its tuning and its packs."""

import dataclasses
import functools
import subprocess
import sys
import threading
import types
import typing
import warnings

import front_kernels
import ml_dtypes
import numpy as np
import pytest
from test_arrays import OnDevice

import haul
from haul import Const, In, InOut, Out

pytestmark = pytest.mark.filterwarnings("ignore::haul.SlowPathWarning")
FACTOR = 2


def normal(*shape, dtype=np.float32):
    """Aligned to 64 bytes."""
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    memory = np.zeros(size + 64, np.uint8)
    array = memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
    array[...] = np.random.default_rng(shape).normal(size=shape)
    return array


def softmax_of(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


@pytest.fixture
def softmax():
    return haul.jit(front_kernels.softmax.__wrapped__)


@pytest.fixture
def linear():
    return haul.tune([dict(M=64, N=64, stages=2)])(haul.jit(front_kernels.linear.__wrapped__))


def engines(variant):
    return [note.engine for note in variant.notes if note.kind == "copy"]


def test_aligned_arrays_get_the_engines_of_sm_90(softmax):
    x, (a, b, c, bias) = normal(3, 4096), (normal(*shape, dtype="f2") for shape in [(200, 128), (128, 256), (200, 256), (256,)])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert engines(softmax.variant(x, x.copy(), target="sm_90")) == ["bulk"]  # its form for one row
        for settings in ({}, dict(M=128, N=256, stages=3)):
            variant = front_kernels.linear.variant(a, b, c, bias, target="sm_90", **settings)
            assert engines(variant) == ["tensor"] * 3 and "wgmma.mma_async" in variant.text("asm")
            assert variant.block == (256 if settings else 128, 1, 1)


def test_parameters_are_read_in_any_of_pythons_spellings():
    def kernel(
        x: typing.Optional[In],  # noqa: UP045
        /,
        y: "haul.Out",
        z: typing.Any = 1,
        *,
        a: typing.Annotated[Const[int], "rows"],
        b: Const[str] | None = "b",
        c: Const = 3,
    ):
        pass

    def gathering(*rest: In):
        pass

    for function in (kernel, functools.wraps(kernel)(lambda *values, **named: None)):
        read = haul.jit(function)._signature
        assert read.bind([4, 5], {"a": 6}) == {"x": 4, "y": 5, "z": 1, "a": 6, "b": "b", "c": 3}
        assert read.positional == ["x", "y", "z"]
        assert [(each.role, each.kind, each.is_optional) for each in read.parameters] == [
            *[("view", None, True), ("view", None, False), ("any", None, True)],
            *[("const", int, False), ("const", str, True), ("const", None, False)],
        ]
        with pytest.raises(TypeError, match="needs an argument for 'a'"):
            read.bind([4, 5], {})
    with pytest.raises(TypeError, match=r"cannot have the parameter \*rest: "):
        haul.jit(gathering).variant()


def test_softmax_in_every_layout(device, softmax):
    wide = normal(2, 301)
    layouts = [normal(2, 300), wide[:, 1:], normal(300, 2).T, np.broadcast_to(normal(300), (2, 300))]
    for count, x in enumerate(layouts, 1):
        y = normal(2, 300)
        softmax.with_options(device=device)(x, y, BLOCK=128)
        np.testing.assert_allclose(y, softmax_of(x), rtol=1e-5)
        assert len(softmax.variants) == count


def test_linear_in_every_layout(device, linear):
    b, bias = normal(72, 40, dtype="f2"), normal(40, dtype="f2")
    layouts = [normal(20, 72, dtype="f2"), normal(20, 73, dtype="f2")[:, 1:], normal(72, 24, dtype="f2").T[:20]]
    for count, a in enumerate([*layouts, np.broadcast_to(layouts[0][0], (20, 72))], 1):
        c = normal(20, 40)
        linear.with_options(device=device)(a, b, c, *[bias] * (count % 2))
        np.testing.assert_allclose(c, a.astype("f4") @ b.astype("f4") + bias * (count % 2), atol=1e-4)
        assert len(linear.variants) == count


def test_a_hundred_batch_sizes_cause_one_compile(softmax, linear):
    x, y, a, b, c = normal(100, 32), normal(100, 32), normal(100, 64, dtype="f2"), normal(64, 64, dtype="f2"), normal(100, 64)
    for rows in range(1, 101):
        softmax.with_options(device="cpu", checks=haul.Checks(races=False))(x[:rows], y[:rows], BLOCK=32)
        linear.variant(a[:rows], b, c[:rows], target="sm_90")
    assert (len(softmax.variants), len(linear.variants)) == (1, 1)
    np.testing.assert_allclose(y, softmax_of(x), rtol=1e-5)


def test_a_slow_variant_warns_once(softmax):
    x, y = normal(2, 301)[:, 1:], normal(2, 300)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            softmax.with_options(device="cpu")(x, y, BLOCK=128)
    assert [(each.category, each.filename) for each in caught] == [(haul.SlowPathWarning, front_kernels.__file__)]
    with pytest.raises(haul.SlowPathError):
        softmax.with_options(device="cpu", compile=haul.CompileOptions(strict=True))(x, y, BLOCK=128)


def test_the_block_follows_the_tiles_or_the_option(softmax):
    x, y = normal(1, 64), normal(1, 64)
    blocks = [softmax.variant(x, y, BLOCK=size, target="sm_80").block[0] for size in (64, 2048, 8192)]
    assert blocks == [32, 128, 512]
    assert softmax.with_options(device="cpu:gfx942", warps=8).variant(x, y).block[0] == 512


def test_what_the_function_reads_is_in_the_key(cpu, monkeypatch):
    offset, table, settings, builds = 0, [10], types.SimpleNamespace(more=100, unread=0), []

    def scaled(v):
        return v * FACTOR

    @haul.jit
    def kernel(y: Out, n):
        builds.append(1)
        y[0] = scaled(n) + offset + table[0] + settings.more

    def call():
        y = np.zeros(1, np.int32)
        kernel.with_options(device=cpu)(y, 1)
        return y[0]

    assert call() == 112
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert call() == 113
    offset = 1
    assert call() == 114
    table[0] = 20
    assert call() == 124
    settings.more = 200
    assert call() == 224
    count, settings.unread = len(builds), 1
    assert call() == 224 and len(builds) == count


def test_a_kernel_cannot_depend_on_what_it_changes(cpu):
    state = [0]

    @haul.jit
    def kernel(y: Out):
        state[0] += 1
        y[0] = state[0]

    with pytest.raises(haul.KernelError, match="depends on `state`"):
        kernel.with_options(device=cpu)(np.zeros(1, np.int32))


def test_constants_of_any_kind(cpu):
    @dataclasses.dataclass
    class Shift:
        by: int

    @haul.jit
    def kernel(y: Out, f: Const, through: Const[haul.DType], shift: Const[Shift], word: Const[str] = "a b"):
        y[0] = f(haul.full(1, 300.7).to(through).sum()) + shift.by + len(word)

    y, shift, kernel = np.zeros(1, np.float32), Shift(0), kernel.with_options(device=cpu)
    results = []
    for f, through, shift.by in [
        (lambda v: v, np.int32, 0),
        (lambda v: -v, np.dtype("i4"), 0),
        (abs, haul.u8, 0),
        (abs, haul.u8, 1),
    ]:
        kernel(y, f, through, shift)
        results.append(y[0])
    assert results == [303, -297, 258, 259]


def test_what_a_constant_reads_of_other_objects_is_in_the_key(cpu):
    class Config:
        pass

    outer, given, y, builds = types.SimpleNamespace(scale=2), Config(), np.zeros(2, np.int32), []

    @haul.jit
    def kernel(y: Out, f: Const, config: Const):
        builds.append(1)
        y[0], y[1] = f(config), f(outer)

    def scale_of(thing):
        return thing.scale

    for given.scale, outer.scale, given.unread in [(2, 2, 0), (3, 2, 0), (3, 4, 0), (3, 4, 1), (2, 2, 1)]:
        kernel.with_options(device=cpu)(y, scale_of, given)
        assert y.tolist() == [given.scale, outer.scale]
    assert len(kernel.variants) == 3


def test_an_attribute_that_an_object_gains_is_in_the_key(cpu):
    class Config:
        scale = 2

    config, y = Config(), np.zeros(1, np.int32)

    @haul.jit
    def kernel(y: Out):
        y[0] = config.scale

    for expected in (2, 3):
        kernel.with_options(device=cpu)(y)
        assert y[0] == expected
        config.scale = 3


def test_scalars_none_and_rank_0(device):
    @haul.jit
    def kernel(x: In, y: Out, total: InOut, alpha: float, flag: bool, extra=None):
        assert x.shape == ()
        y[0] = x[()] * alpha + (0 if extra is None else extra) if flag else -1
        total[()] += 1

    y, total, kernel = np.zeros(1, np.float32), np.zeros((), np.int32), kernel.with_options(device=device)
    results = []
    for arguments in [(2, True), (0.5, False), (np.array(3.0, "f4"), True, 1), (2, True, np.float16(0.5))]:
        kernel(np.float32(3), y, total, *arguments)
        results.append(y[0])
    assert (results, total) == ([6, -1, 10, 6.5], 4)


def test_a_python_float_is_an_f64_beside_arrays_of_those(cpu):
    @haul.jit
    def scale(y: InOut, alpha):
        y[0] *= alpha

    y = np.ones(1)
    scale.with_options(device=cpu)(y, 0.1)
    assert y[0] == 0.1


def test_other_libraries_types_serve(cpu):
    def build(b):
        y = b.view("y", ml_dtypes.bfloat16, 1, "write")
        b.block(1), b.grid(1)
        y[0] = b.var(b.param("n", np.dtype("int16")), np.float32).to(ml_dtypes.bfloat16)

    y = np.zeros(1, ml_dtypes.bfloat16)
    cpu.load(haul.build(build))(y, 3)
    assert y[0] == 3 and haul.f16 == np.float16 != haul.bf16 and haul.as_dtype(ml_dtypes.float8_e4m3fn) == haul.f8e4m3
    for wrong in (float, np.complex64, np.dtype(">f4"), ml_dtypes.float8_e4m3, ml_dtypes.int4, ml_dtypes.float4_e2m1fn):
        with pytest.raises(TypeError, match="not a type that haul has"):
            haul.as_dtype(wrong)


def test_slices_of_every_form(device):
    @haul.jit
    def kernel(x: In, y: InOut, n: int):
        i = haul.blocks(2)
        y[i, 0, :8] = x[i * 4 : (i + 1) * 4, 1, (n // 2) * 8 : (n // 2) * 8 + 8].read().sum(0)
        y[i, 1:3, :8] += x[i, 2, x.shape[2] - 8 : x.shape[2]].read()
        y[i, 3, :8] = x[None, 0, 0, i - 1 : i + 7].read(other=-1)
        y[i][4:9, 4:100] = 7

    x, y = np.arange(8 * 3 * 16, dtype=np.int32).reshape(8, 3, 16), np.ones((2, 5, 8), np.float32)
    expected = y.copy()
    expected[:, 0], expected[:, 4, 4:] = x[:, 1, 8:].reshape(2, 4, 8).sum(1), 7
    expected[:, 1:3] += x[:2, 2, None, 8:]
    expected[:, 3] = [range(-1, 7), range(8)]
    kernel.with_options(device=device)(x, y, 3)
    assert (y == expected).all()


def test_a_fixed_dimension_in_the_middle_keeps_the_tensor_engine():
    @haul.jit
    def kernel(q: In, y: Out):
        head, total = haul.blocks(q.shape[1]), 0.0
        for at in haul.range(0, q.shape[0], 64, stages=2):
            t = q[at : at + 64, head, :64].read()
            total = haul.dot(t.T, t, total)
        y[head, :64, :64] = total

    q, y = normal(100, 2, 64, dtype="f2"), normal(2, 64, 64)
    assert set(engines(kernel.variant(q, y, target="sm_90"))) == {"tensor"}
    kernel.check(q, y, chips="sm_90")
    np.testing.assert_allclose(y, np.einsum("rhi,rhj->hij", q, q, dtype="f4"), atol=1e-3)


def test_attention_whose_sums_begin_as_numbers(device):
    @haul.jit
    def attention(q: In, k: In, v: In, o: Out):
        top = 64 * haul.blocks(haul.ceil_div(len(q), 64))
        queries, sums, total, peak = q[top : top + 64, :32].read(), 0.0, 0.0, -np.inf
        for key in haul.range(0, top + 64, 64, stages=2, specialize=True):
            scores = queries @ k[key : key + 64, :32].read().T
            scores = haul.select(key + haul.iota(64) <= top + haul.iota(64)[:, None], scores, -np.inf)
            risen = haul.maximum(peak, scores.max(1, keepdims=True))
            weights, shrink = haul.exp(scores - risen), haul.exp(peak - risen)
            total, peak = total * shrink + weights.sum(1, keepdims=True), risen
            sums = haul.dot(weights.to(v.dtype), v[key : key + 64, :32], sums * shrink)
        o[top : top + 64, :32] = sums / total

    q, k, v, o = normal(4, 70, 32, dtype="f2")
    attention.with_options(device=device)(q, k, v, o)
    weights = np.tril(np.exp(q.astype("f8") @ k.T))
    np.testing.assert_allclose(o, weights / weights.sum(1, keepdims=True) @ v, atol=4e-3)


def test_a_block_makes_each_scalar_access_once(device):
    @haul.jit
    def kernel(x: In, sums: Out, tickets: InOut):
        row = haul.blocks(x.shape[0])
        ticket = tickets.at[0].atomic("add", 1)
        sums[ticket] = x[ticket, :256].read().sum()
        tickets[1 + row] += 5

    x, sums, tickets = np.arange(3 * 256, dtype=np.int32).reshape(3, 256), np.zeros(3, np.int32), np.zeros(4, np.int32)
    kernel.with_options(device=device, warps=4)(x, sums, tickets)
    assert (sums == x.sum(1)).all() and tickets.tolist() == [3, 5, 5, 5]


def test_the_thread_level_is_within_reach(device):
    @haul.jit
    def reverse(x: In, y: Out):
        b = haul.current_builder()
        b.block(64)
        staged, me = b.shared("staged", x.dtype, 64), b.thread_id()
        x.assume(strides=[1])
        token = b.token_none()
        if me < x.shape[0]:
            token = b.copy_async(staged.at[me], x.at[me])
        b.wait(token)
        b.barrier()
        if me >= x.shape[0]:
            return
        y[me] = staged[x.shape[0] - 1 - me]

    x, y = np.arange(50, dtype=np.float32), np.zeros(50, np.float32)
    reverse.with_options(device=device)(x, y)
    assert (y == x[::-1]).all()
    with pytest.raises(haul.ArgumentError, match="stride"):
        reverse.with_options(device=device)(x[::2], y[:25])


def test_roles_and_accumulators_are_within_reach(device):
    @haul.jit
    def kernel(x: In, y: Out, z: Out):
        b = haul.current_builder()
        sums = b.accumulator("sums", 64, 64)
        for i, j in sums.elements():
            sums[i, j] = i if i > j else -j
        b.copy_tile(z.at[0, 0], sums)
        for half in range(2):
            with b.role(2 * half, 2):
                total = 0.0
                for at in range(0, x.shape[1], 64):
                    total += x[half, at : at + 64].read()
                y[half, :64] = total

    x, y, z, (i, j) = normal(2, 192), normal(2, 64), normal(64, 64), np.indices((64, 64))
    kernel.with_options(device=device, warps=4)(x, y, z)
    np.testing.assert_allclose(y, x.reshape(2, 3, 64).sum(1), atol=1e-5)
    assert (z == np.where(i > j, i, -j)).all()


def test_annotations_may_be_strings(cpu):
    @haul.jit
    def kernel(y: "Out", x: "haul.In | None" = None, n: "np.int8" = 3, *, K: "Const[Unknown]" = 2):  # noqa: F821
        y[0] = K * n * n.dtype.size if x is None else x[0]

    y = np.zeros(1, np.int32)
    kernel.with_options(device=cpu)(y)
    assert y[0] == 6


def test_one_kernel_inlines_another(cpu, softmax):
    @haul.jit
    def outer(x: In, y: Out):
        haul.require(x.shape[0] > 0 and x.shape == y.shape, "the shapes differ")
        softmax(x, y, BLOCK=32)

    x, y = normal(2, 40), normal(2, 40)
    outer.with_options(device=cpu)(x, y)
    np.testing.assert_allclose(y, softmax_of(x), rtol=1e-5)
    with pytest.raises(haul.ArgumentError, match="the shapes differ"):
        outer.with_options(device=cpu)(x, y[:1])


def test_bad_calls_are_explained(softmax):
    x, frozen = normal(2, 8), normal(2, 8)
    frozen.flags.writeable = False
    for values, named, error, words in [
        ((x,), {}, TypeError, "needs an argument for 'y'"),
        ((x, x, 4), {}, TypeError, "takes 2 arguments by position"),
        ((x, x), {"warps": 4}, TypeError, "go to with_options"),
        ((x, None), {}, TypeError, "add `| None`"),
        ((1.0, x), {}, TypeError, "is an array, and got a float"),
        ((x, frozen), {}, haul.ArgumentError, "read-only"),
        ((x[0], x[1]), {}, IndexError, "out of range"),
    ]:
        with pytest.raises(error, match=words):
            softmax.with_options(device="cpu")(*values, **named)
    with pytest.raises(haul.ArgumentError, match=r"only inside a @haul\.jit"):
        haul.blocks(1)


@haul.jit
def increment(y: InOut, STEP: Const[int] = 1, SIZE: Const[int] = 32):
    at = SIZE * haul.blocks(haul.ceil_div(y.shape[0], SIZE))
    y[at : at + SIZE] += STEP


def test_check_is_one_call_on_each_chip(capsys):
    @haul.jit
    def racy(y: Out):
        print("block", haul.blocks(2))
        y[0] = haul.current_builder().block_id()

    y = np.zeros(40, np.int32)
    assert list(increment.check(y, chips=["sm_90", "gfx942"])) == ["sm_90", "gfx942"] and (y == 1).all()
    with pytest.raises(haul.FindingsError, match="on sm_80") as caught:
        racy.check(y, chips=["sm_80"])
    assert caught.value.findings[0].kind == "global-race" and capsys.readouterr().out == "block 0\nblock 1\n"


def test_arrays_on_a_gpu_are_called_on_checked_and_tuned(gpu):
    tuned, stream = haul.tune(haul.space(SIZE=[32, 64], warps=[1]), isolate=False)(increment), gpu.stream()
    y = OnDevice(gpu, np.zeros(100, np.float32), stream.native)
    increment(y)
    increment.check(y, chips=["sm_80", "gfx942"])
    tuned(y)
    stream.synchronize()
    assert (y.download() == 3).all() and len(tuned.winners) == 1


def test_a_key_is_tuned_once_and_recalled(cpu):
    timed = []

    def measure(setting, _program):
        timed.append(setting)
        return abs(setting["SIZE"] - 64) + 1

    def make():
        key = lambda y: haul.next_power_of_2(y.shape[0])  # noqa: E731
        return haul.tune(haul.space(SIZE=[32, 64, 128]), key, measure=measure, isolate=False)(increment).with_options(device=cpu)

    first, y = make(), np.zeros(128, np.int32)
    for size in (100, 120, 128):
        first(y[:size])
    assert (y[:100] == 3).all() and len(timed) == 3
    assert [(each.key, each.setting) for each in first.winners] == [("128", "SIZE=64")]
    later = make()
    later(y)
    assert len(timed) == 3 and later.variant(y).setting == {"SIZE": "64"}


def test_on_a_budget_the_settings_are_not_taken_in_order(cpu):
    sizes, timed = list(range(32, 225, 32)), []

    def measure(setting, _program):
        timed.append(setting["SIZE"])
        return 1 / setting["SIZE"]

    kernel = haul.tune(haul.space(SIZE=sizes), measure=measure, budget_ms=600_000, all_gpus=True)(increment)
    kernel.with_options(device=cpu)(np.zeros(50, np.int32))
    assert timed[0] == 32 and timed != sizes == sorted(timed) and kernel.winners[0].setting == "SIZE=224"


def test_a_candidate_that_is_wrong_or_does_not_fit_cannot_win(cpu):
    def reference(y):
        y += 2

    settings = [dict(STEP=2, SIZE=1 << 20), dict(STEP=1, SIZE=32), dict(STEP=2, SIZE=64)]
    kernel = haul.tune(settings, reference=reference, measure=lambda setting, _: setting["SIZE"], isolate=False)(increment)
    y = np.zeros(50, np.int32)
    kernel.with_options(device=cpu)(y)
    assert (y == 2).all() and kernel.winners[0].setting == "SIZE=64 STEP=2"


def test_a_candidate_whose_requirement_fails_gives_way(cpu):
    @haul.tune(haul.space(B=[64, 32]))
    @haul.jit
    def fill(y: Out, *, B: Const[int]):
        haul.require(y.shape[0] % B == 0, "B must divide")
        at = B * haul.blocks(y.shape[0] // B)
        y[at : at + B] = B

    for size, expected in [(128, 64), (96, 32), (128, 64)]:
        fill.with_options(device=cpu)(y := normal(size))
        assert (y == expected).all()
    with pytest.raises(haul.ArgumentError, match="B must divide"):
        fill.with_options(device=cpu)(normal(100))


def test_bad_tuning_is_explained():
    with pytest.raises(haul.ArgumentError, match="no Const parameter"):
        haul.tune(haul.space(y=[1]))(increment)
    with pytest.raises(TypeError, match="takes 'x', and may take only"):
        haul.tune(haul.space(SIZE=[32]), key=lambda x: 1)(increment)
    with pytest.raises(haul.ArgumentError, match="lacks 'N'"):
        haul.tune([dict(M=64, N=64), dict(M=128)])(haul.jit(front_kernels.linear.__wrapped__))


def test_a_pack_is_called_as_its_kernel_was(device, linear, softmax, tmp_path):
    (a, b, bias), c = (normal(*shape, dtype="f2") for shape in [(8, 64), (64, 16), (16,)]), normal(8, 16)
    for kernel, calls in [(linear, [(a, b, c), (a, b, c, bias)]), (softmax, [(c, c.copy())])]:
        for arguments in calls:
            kernel.variant(*arguments, target=device.info.target)
        kernel.export(tmp_path / f"{kernel.__name__}.haulpack")
    pack = haul.open_pack(tmp_path / "linear.haulpack").with_options(device=device)
    for extra in ({}, {"bias": bias}):
        pack(a, b, c, **extra)
        np.testing.assert_allclose(c, a.astype("f4") @ b.astype("f4") + extra.get("bias", 0), atol=1e-4)
    with pytest.raises(haul.UnsupportedError, match="has no variant"):
        pack(a.astype("f4"), b, c)
    y = normal(8, 16)
    haul.open_pack(tmp_path / "softmax.haulpack").with_options(device=device)(c, y)
    np.testing.assert_allclose(y, softmax_of(c), rtol=1e-4)


def test_threads_share_a_kernel(cpu):
    kernel, arrays = haul.jit(increment.__wrapped__).with_options(device=cpu), np.zeros((6, 64), np.int32)
    threads = [threading.Thread(target=kernel, args=(y, 1 + at % 3)) for at, y in enumerate(arrays)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert arrays[:, -1].tolist() == [1, 2, 3] * 2 and len(kernel.variants) == 3


def test_no_framework_is_imported():
    text = "import sys, haul; haul.torch.op, haul.jax.op; assert not {'torch', 'jax', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", text], check=True)
