"""Operators, control flow and errors."""

import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from samples import line, scale

import haul
from haul._native import lib


def computed(device, body, x, dtype):
    """y[i] = body(b, x[i])"""

    def each(b):
        kind = {"f": haul.f32, "i": haul.i32}[x.dtype.kind]
        source, y = b.view("x", kind, 1), b.view("y", dtype, 1, "write")
        b.block(len(x))
        y[b.thread_id()] = body(b, source[b.thread_id()])

    y = np.zeros(len(x), f"{str(dtype)[0]}{dtype.size}")
    device.load(haul.build(each))(x, y, grid=1)
    return y


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (7 - x) * 3 + x // 4 - 100 // x + x % 5 + 50 % x,
        lambda x: (x << 3) ^ (200 >> (x & 3)) | (1 << (x % 7)) & ~x,
        lambda x: abs(-x) + (x >> 1) + np.int32(2) * x,
    ],
)
def test_integer_operators(device, formula):
    x = np.arange(1, 33, dtype=np.int32)
    assert computed(device, lambda b, x: formula(x), x, haul.i32).tolist() == formula(x).tolist()


@pytest.mark.parametrize("divisor", [4, -4, 7, -7, 1, -1])
def test_division_rounds_as_pythons_does(device, divisor):
    x = np.array([*range(-9, 0), *range(1, 10), 2**31 - 1, 1 - 2**31], np.int32)
    toward_zero = (x / divisor).astype(np.int32)

    def kernel(b):
        source, y, me = b.view("x", haul.i32, 1), b.view("y", haul.i32, 2, "write"), b.thread_id()
        b.block(len(x))
        n, d, quotient, rest = source[me], b.param("d", haul.i32), b.var(source[me]), b.var(source[me])
        quotient //= divisor
        rest %= divisor
        results = n // d, n % d, *divmod(n, divisor), quotient, rest, *divmod(divisor, n)
        for row, value in enumerate([*results, haul.trunc_div(n, d), haul.trunc_rem(n, divisor)]):
            y[row, me] = value

    y = np.zeros((10, len(x)), np.int32)
    device.load(haul.build(kernel))(x, y, divisor, grid=1)
    np.testing.assert_array_equal(y, [*divmod(x, divisor) * 3, *divmod(divisor, x), toward_zero, x - toward_zero * divisor])


@pytest.mark.parametrize(
    ("formula", "dtype", "expected"),
    [
        (lambda b, n: 1 << n.to(haul.i64), haul.i64, 2**40),
        (lambda b, n: -3 << n.to(haul.i64), haul.i64, -3 << 40),
        (lambda b, n: np.int64(1) << n, haul.i64, 2**40),
        (lambda b, n: np.uint64(1) << n, haul.u64, 2**40),
        (lambda b, n: n.to(haul.u32) ^ 0xFFFFFFFF, haul.u32, 2**32 - 41),
        (lambda b, n: n * 2**32, haul.i64, 40 << 32),
        (lambda b, n: n * np.arange(3)[2], haul.i32, 80),
        (lambda b, n: n.to(haul.f32) * 3**30, haul.f32, np.float32(40) * np.float32(3**30)),
        (lambda b, n: n.to(haul.f64) * 1e300, haul.f64, 40 * 1e300),
        (lambda b, n: n.to(haul.f16) * 0.1, haul.f16, np.float16(40) * np.float16(0.1)),
        (lambda b, n: n.to(haul.f16) * b.constant(0.1), haul.f16, np.float16(40) * np.float16(0.1)),
        (lambda b, n: n.to(haul.f32) / np.sqrt(2), haul.f32, np.float32(40) / np.float32(2**0.5)),
        (lambda b, n: n.to(haul.f16) * np.float32(0.5), haul.f16, 20),
        (lambda b, n: n.to(haul.f64) * np.float32(0.1), haul.f64, 40 * float(np.float32(0.1))),
        (lambda b, n: n.to(haul.f16) - float("inf"), haul.f16, -np.inf),
    ],
)
def test_a_number_means_what_was_written(cpu, formula, dtype, expected):
    assert computed(cpu, formula, np.array([40], np.int32), dtype)[0] == expected


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda b, x: x[0] * -1e9, "too large for f16"),
        (lambda b, x: x[0] + 100_000, "too large for f16"),
        (lambda b, x: x[0] + 10**10, "too large for f16"),
        (lambda b, x: x.at[0].store(1e9), "too large for f16"),
        (lambda b, x: b.var(1e9, haul.f16), "too large for f16"),
        (lambda b, x: b.var(x[0]).set(np.float64(1e9)), "too large for f16"),
        (lambda b, x: haul.select(x[0] > 0, x[0], -1e9), "too large for f16"),
        (lambda b, x: b.copy_tile(b.shared("s", haul.f16, 8), x.at[0], fill=-1e9), "too large for f16"),
        (lambda b, x: x[0].to(haul.f32) * 1e39, "too large for f32"),
        (lambda b, x: x[0] * b.constant(0.1, haul.f32), "not a value of f16"),
        (lambda b, x: x[0] * np.float32(0.1), "not a value of f16"),
        (lambda b, x: x[0] + np.int32(2049), "not a value of f16"),
    ],
)
def test_a_number_that_would_change_is_refused(use, words):
    b = haul.Builder("numbers")
    with pytest.raises(haul.KernelError, match=words):
        use(b, b.view("x", haul.f16, 1, "read_write"))


def test_numbers_take_the_type_of_what_they_meet(cpu):
    x = np.arange(1, 33, dtype=np.float32)
    assert (computed(cpu, lambda b, x: 0.1 / x.to(haul.f64) + 2, x, haul.f64) == 0.1 / x.astype("f8") + 2).all()
    assert (computed(cpu, lambda b, x: x.to(haul.u64) | 2**63, x, haul.u64) == x.astype("u8") | 2**63).all()
    assert (computed(cpu, lambda b, x: haul.select((x > 3) & (x != 9), 0.5, x), x, haul.f32)[2:5] == [3, 0.5, 0.5]).all()


@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (np.int64(3), haul.i64),
        (np.uint8(3), haul.u8),
        (np.uint64(2**63), haul.u64),
        (np.float16(0.5), haul.f16),
        (np.float64(0.1), haul.f64),
        (ml_dtypes.bfloat16(0.5), haul.bf16),
        (np.True_, haul.bool_),
        (np.array(0.5, np.float32), haul.f32),
    ],
)
def test_a_numpy_scalar_keeps_its_type_in_a_variable(number, dtype):
    def kernel(b, *initial):
        variable = b.var(*initial)
        assert variable.dtype == dtype
        b.view("y", dtype, 1, "write")[0] = variable

    assert len({str(haul.build(kernel, *initial)) for initial in [(number,), (number, dtype), (number.item(), dtype)]}) == 1


def test_numpy_scalars_serve_as_pythons_numbers_do(cpu):
    def kernel(b, whole, real, truth):
        x, is_on = b.view("x", haul.f32, whole(1), "read_write"), b.param("is_on", haul.bool_)
        b.block(whole(1))
        for i in b.range(whole(2)):
            with b.if_(is_on & truth(True)):
                x[i] = x[whole(2)] * real(0.5) + b.constant(whole(1), haul.u8).to(haul.f32)

    built, x = haul.build(kernel, np.int64, np.float64, np.bool_), np.array([0, 0, 4], np.float32)
    assert str(built) == str(haul.build(kernel, int, float, bool))
    cpu.load(built)(x, np.True_, grid=np.ones(2, np.int64), stream=np.int64(0))
    assert x.tolist() == [3, 3, 4]


def test_functions_and_vectors(cpu):
    def body(b, x):
        low, high = haul.sqrt(haul.pack(x, 4)).insert(1, 5)
        return haul.fma(low, high, haul.maximum(haul.log2(x), 1)) + b.warp_reduce(x, "max") + b.shuffle(x, 1, "xor")

    x = np.arange(1, 33, dtype=np.float32)
    np.testing.assert_allclose(
        computed(cpu, body, x, haul.f32), 5 * np.sqrt(x) + np.maximum(np.log2(x), 1) + 32 + x[np.arange(32) ^ 1], 1e-6
    )


def test_control_flow(device):
    def collatz(b, start):
        n, steps = b.var(start), b.var(0)
        with b.loop():
            b.while_(n != 1)
            with b.if_(n % 2 == 0):
                with b.if_(n == 64):
                    steps += 1000
                n //= 2
            with b.else_():
                n.set(3 * n + 1)
            steps += 1
        for i in b.range(10, 0, -1):
            with b.if_(i == 9):
                b.continue_()
            with b.if_(i == 7):
                b.break_()
            steps += i
        return steps

    assert computed(device, collatz, np.array([1, 6, 27, 64], np.int32), haul.i32).tolist() == [18, 26, 129, 1024]


def test_an_if_may_be_empty_before_an_else(cpu):
    def body(b, x):
        result = b.var(0)
        with b.if_(x > 1):
            pass
        with b.else_():
            result.set(7)
        return result

    assert computed(cpu, body, np.array([1, 2], np.int32), haul.i32).tolist() == [7, 0]


def test_an_error_is_raised_at_its_line():
    b = haul.Builder("wrong")
    x = b.view("x", haul.f32, 1)
    with pytest.raises(haul.KernelError) as caught:
        x[0], at = 1.0, line()
        raise AssertionError(at)
    assert (caught.value.file, caught.value.line) == (__file__, line() - 2)
    assert str(caught.value).startswith(f"{__file__}:{caught.value.line}: store")


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda b: bool(b.thread_id() < 1), TypeError, "known only when the kernel runs"),
        (lambda b: b.thread_id() / 2, TypeError, "integers with //"),
        (lambda b: b.thread_id() % 2.0, TypeError, "floats with /"),
        (lambda b: b.thread_id().to(haul.f32) // 2, TypeError, "floats with /"),
        (lambda b: b.thread_id() + "1", TypeError, "cannot use a str"),
        (lambda b: b.thread_id() + 2**64, haul.ArgumentError, "is not a value of u64"),
        (lambda b: b.thread_id() + haul.Builder("other").thread_id(), haul.ArgumentError, "another builder"),
        (lambda b: b.else_().__enter__(), haul.ArgumentError, "straight after"),
        (lambda b: b.shuffle(b.thread_id(), 1, "sideways"), haul.ArgumentError, "'sideways' is not one of the choices"),
        (lambda b: b.block(-1), OverflowError, "negative"),
        (lambda b: list(b.view("x", haul.f32, 1)), TypeError, "not iterable"),
        (lambda b: (next(b.range(4)), b.finish()), haul.KernelError, "end"),
        (lambda b: [b.thread_id(), b.finish()][0] + 1, haul.ArgumentError, "has been finished"),
    ],
)
def test_misuse_is_explained(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse(haul.Builder("misused"))


def test_a_chips_limit_is_its_own_kind_of_error():
    with pytest.raises(haul.DoesNotFitError, match=r"samples\.py"):
        haul.build(scale, threads=1024, stages=16, dtype=haul.f64).compile("gfx942")


def test_kernels_and_programs_pickle(cpu):
    kernel = pickle.loads(pickle.dumps(haul.build(scale, stages=3)))
    assert str(kernel) == str(haul.build(scale, stages=3))
    program = pickle.loads(pickle.dumps(kernel.compile("sm_80")))
    assert {(note.kind, Path(note.file).name) for note in program.notes} >= {("copy", "samples.py"), ("wait", "samples.py")}
    x, y = np.ones((2, 50), np.float32), np.zeros((2, 50), np.float32)
    cpu.load(program)(x, y, 2)
    assert (y == 2).all()


def test_text_batches_and_the_cache():
    text = "haul 1; const n = 1; kernel k(y: write f32[?]) { shared s: f32[n]; s[0] = 1.0; y[0] = s[0] }"
    options = haul.CompileOptions(cache=haul.Cache())
    small, large = haul.compile_all([haul.parse(text), haul.parse(text, "k.haul", n=10**6)], "gfx942", options)
    assert "s_endpgm" in small.text() and small.target == haul.find_target("gfx942") and "lds_dma" in small.target.engines
    assert isinstance(large, haul.DoesNotFitError) and large.file == "k.haul"
    assert haul.parse(text).compile("gfx942", options).binary() == small.binary()
    assert options.cache.count("memory_hits") == 1
    assert "offset(0)" in haul.parse(text).text_after("lay out shared", "gfx942")
    assert "offset(0)" not in haul.parse(text).text_after("check target", "gfx942")


def test_every_builder_function_of_the_headers_is_bound():
    root = Path(__file__).resolve().parents[3]
    declared = set(re.findall(r"#define haul_(\w+)\(b", (root / "include/haul/locations.h").read_text()))
    source = "".join(path.read_text() for path in Path(haul.__file__).parent.glob("*.py") if path.name != "_declarations.py")
    shorthands = {"i64", "f32", "at1", "at2", "at3", "shared_1d", "shared_2d", "clamp"}
    shorthands |= {"begin_function"}  # Python has its own functions
    assert len(declared) > 150
    assert {name for name in declared - shorthands if f'"{name}"' not in source} == set()


def test_the_guide_names_each_method_that_has_no_c_function_of_its_name():
    guide = (Path(__file__).resolve().parents[3] / "docs/python.md").read_text()
    others = [name for name in dir(haul.Builder) if name[0] != "_" and not hasattr(lib, f"haul_{name.rstrip('_')}")]
    assert "view" in others
    assert [name for name in others if not re.search(rf"(`|b\.){name}[`(]", guide)] == []


def test_a_table_holds_its_values(device):
    x = np.arange(32, dtype=np.int32)
    assert computed(device, lambda b, i: b.table(-x, haul.i16).reshape(4, 8)[i % 4, i // 4], x, haul.i32).tolist() == [
        -(i % 4 * 8 + i // 4) for i in range(32)
    ]
    assert computed(device, lambda b, i: b.table(x / 10, haul.f64)[i], x, haul.f64).tolist() == (x / 10).tolist()


@pytest.mark.parametrize(("number", "dtype"), [(256, haul.u8), (-1, haul.u32), (1.5, haul.i32)])
def test_a_table_refuses_what_its_type_cannot_hold(number, dtype):
    with pytest.raises(haul.ArgumentError, match="is not a value of"):
        haul.Builder("k").table([number], dtype)


def test_a_field_of_a_structured_array(device):
    def masses(b):
        particles, y = b.view("particles", haul.u8, 2), b.view("y", haul.f64, 1, "write")
        b.block(32)
        y[b.thread_id()] = particles.field(haul.f64, 8)[b.thread_id()]

    particles, y = np.zeros(32, np.dtype([("id", "i4"), ("mass", "f8"), ("kind", "u1")], align=True)), np.zeros(32)
    particles["mass"] = np.arange(32) / 3
    device.load(haul.build(masses))(particles.view(np.uint8).reshape(32, -1), y, grid=1)
    assert y.tolist() == particles["mass"].tolist()


def test_a_function_of_a_text_gives_values_and_views(device):
    def body(b, i):
        text = "haul 1; fn pick(x, i, by) { return x, i % by }"
        squares, index = b.call_text(text, "pick", b.table([0, 1, 4], haul.i32), i, 3, results=2)
        return squares[index]

    x = np.arange(32, dtype=np.int32)
    assert computed(device, body, x, haul.i32).tolist() == ((x % 3) ** 2).tolist()


TWICE = b"define i32 @twice(i32 %x) { %y = add i32 %x, %x\n ret i32 %y }"


@pytest.mark.parametrize("form", [bytes, str, Path])
def test_linked_code_comes_as_bytes_or_a_path(device, tmp_path, form):
    (tmp_path / "twice.ll").write_bytes(TWICE)

    def call(b, i):
        b.link(TWICE if form is bytes else form(tmp_path / "twice.ll"))
        return b.call_linked("twice", haul.i32, i)

    assert computed(device, call, np.arange(32, dtype=np.int32), haul.i32).tolist() == list(range(0, 64, 2))


def test_a_noinline_function_takes_values_and_numbers(device):
    def call(b, i):
        quotient, rest = b.noinline(divmod, i, 5)
        return b.noinline(lambda x, y: x * 10 + y, quotient, rest)

    x = np.arange(32, dtype=np.int32)
    assert computed(device, call, x, haul.i32).tolist() == (x // 5 * 10 + x % 5).tolist()
