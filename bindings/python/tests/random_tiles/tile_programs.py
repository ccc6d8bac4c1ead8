"""Makes a random tile program from a seed, as two texts with the same lines: one for haul and one for NumPy.

Every element is a whole number that its type holds exactly, so NumPy works in int64 and the results must be equal. Each tile has
a bound on its elements, and is folded back into a small range before it could outgrow its type.
"""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

LIMITS = {"i8": 127, "u8": 255, "i16": 2**15 - 1, "i32": 2**30, "u32": 2**30, "i64": 2**30}
LIMITS |= {"f16": 2**11, "bf16": 2**8, "f32": 2**24, "f64": 2**30}
FLOATS_OF_8 = {"f8e4m3": 16, "f8e5m2": 8, "f8e4m3fnuz": 16, "f8e5m2fnuz": 8}  # only products take these
LIMITS |= FLOATS_OF_8
HALVES = ("f16", "bf16")
EXTENTS = (1, 2, 3, 7, 8, 16, 16, 24, 32, 32, 40, 64, 64, 96, 128, 1000)
SMALL, TRIPS = 6, 5  # the bound of a folded tile or an input, and the most trips of a loop


def size_of(type: str) -> int:
    return 1 if type in FLOATS_OF_8 else int(type.lstrip("biuf")) // 8


@dataclass(eq=False)
class Tile:
    name: str
    shape: tuple
    type: str
    bound: int
    is_used: bool = False

    def __format__(self, _):
        self.is_used = True
        return self.name

    @property
    def size(self):
        return math.prod(self.shape)


class Program:
    """Any ops, in any order."""

    blocks = 1  # of one cluster

    def __init__(self, seed, target):
        self.seed, self.target, self.random = seed, target, random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.warps = self.pick((1, 2, 4, 4, 4, 8, 8, 12, self.between(1, 12)))
        self.role_warps = None  # inside a role
        self.arrays = {}  # each parameter's shape, type, access and alignment
        self.lines, self.shared = [], []
        self.tiles, self.variables, self.counters = [], [], []
        self.depth, self.in_pipeline, self.shared_left = 0, False, 24 << 10
        self.compose()
        self.store_unused(0, 0)

    def compose(self):
        self.steps(self.between(3, 10))

    @property
    def most(self):
        """Elements of a tile."""
        return min(2048 * (self.role_warps or self.warps), 4096)

    def text(self, side):
        return "\n".join(line[side] for line in self.shared + self.lines)

    def chance(self, share):
        return self.random.random() < share

    def say(self, in_haul, in_numpy=None):
        self.lines.append(tuple("    " * self.depth + text for text in (in_haul, in_numpy or in_haul)))

    def let(self, shape, type, bound, in_haul, in_numpy=None):
        tile = Tile(f"t{len(self.lines)}", tuple(shape), type, bound)
        self.say(f"{tile.name} = {in_haul}", f"{tile.name} = {in_numpy or in_haul}")
        self.tiles += [tile] if shape and type not in FLOATS_OF_8 else []
        return tile

    def any_type(self):
        return self.pick((*(type for type in LIMITS if type not in FLOATS_OF_8), "f32", "f32", "i32", "i32", "f16"))

    def any_shape(self):
        while math.prod(shape := tuple(self.pick(EXTENTS) for _ in range(self.pick((1, 2, 2, 2, 2, 3))))) > self.most:
            pass
        return shape

    def any_tile(self):
        return self.pick(self.tiles[-3:] if self.chance(0.7) else self.tiles) if self.tiles else self.read()

    def any_number(self):
        """One of 0 to TRIPS that is known only at run time."""
        return self.pick((*self.counters, *self.counters, "three"))

    def has_room(self, shape, type, copies=1):
        """Takes it, if there is."""
        size = copies * (math.prod(shape[:-1]) * (shape[-1] + 15) * size_of(type) + 1024)
        fits = size <= self.shared_left
        self.shared_left -= size * fits
        return fits

    def array(self, shape, type, access, is_aligned=None):
        name = f"{'x' if access == 'read' else 'y'}{len(self.arrays)}"
        self.arrays[name] = (tuple(shape), type, access, self.chance(0.7) if is_aligned is None else is_aligned)
        return name

    def new_shared(self, shape, type):
        name = f"s{len(self.shared)}"
        self.shared.append((f"{name} = b.shared('{name}', {type}, *{shape})", f"{name} = None"))
        return name

    def shared_array(self, tile):
        name = self.new_shared(tile.shape, tile.type)
        self.say(f"b.copy_tile({name}, {tile})", f"{name} = {tile}")
        return name

    # Tiles that suit a use.

    def fit(self, tile, type=None, bound=None):
        """The tile as that type, within that bound."""
        type = type or ("i32" if tile.type == "bool" else tile.type)
        if tile.bound > min(LIMITS[type], bound or LIMITS[type]):
            tile = self.let(tile.shape, "i32", SMALL, f"{tile}.to(i32) % 13 - 6", f"{tile} % 13 - 6")
        if type[0] == "u" and tile.type[0] != "u" and tile.type != "bool":
            tile = self.let(tile.shape, tile.type, tile.bound, f"abs({tile})")
        return tile if type == tile.type else self.let(tile.shape, type, tile.bound, f"{tile}.to({type})", f"{tile} + 0")

    def shaped(self, shape, type, bound=SMALL):
        """Made from an earlier tile where that can be done, since that is how layouts come to clash."""
        shape = tuple(shape)
        for old in self.random.sample(self.tiles, len(self.tiles) * self.chance(0.8)):
            if old.shape == shape:
                return self.fit(old, type, bound)
            if len(shape) == 2 and old.shape == shape[::-1]:
                return self.fit(self.let(shape, old.type, old.bound, f"{old}.T"), type, bound)
            if old.size == math.prod(shape):
                return self.fit(self.let(shape, old.type, old.bound, f"{old}.reshape({shape})"), type, bound)
            if len(old.shape) == len(shape) and all(map(int.__ge__, old.shape, shape)) and self.chance(0.5):
                return self.fit(self.slice(old, shape), type, bound)
        return self.read(shape, type)

    def beside(self, tile, type, bound=SMALL):
        """One that broadcasts to the tile's shape."""
        shape = [1 if self.chance(0.25) else extent for extent in tile.shape]
        return self.shaped(shape[len(shape) > 1 and self.chance(0.15) :], type, bound)

    def mask(self, tile):
        other = self.beside(tile, "i32")
        return self.let(other.shape, "bool", 1, f"{other} {self.pick(('<', '>=', '!='))} {self.between(-2, 2)}")

    # The steps.

    def read(self, shape=None, type=None):
        shape, type = shape or self.any_shape(), type or self.any_type()
        if self.in_pipeline and not self.has_room(shape, type, copies=3):
            return self.gather(shape, type)
        whole = [max(1, extent + self.pick((0, 0, 8, 40, -1, -5))) for extent in shape]
        origin = ", ".join([self.any_number(), *(self.pick(("0", "0", "0", "8", "-3", self.any_number())) for _ in shape)])
        x, fill = self.array((TRIPS + 1, *whole), type, "read"), self.pick((None, None, 5))
        return self.let(
            shape, type, SMALL, f"{x}.at[{origin}].tile({shape}, fill={fill})", f"window({x}, [{origin}], {shape}, {fill})"
        )

    def iota(self, shape=None):
        shape = shape or self.any_shape()
        dim = self.random.randrange(len(shape))
        return self.let(shape, "i32", shape[dim], f"b.iota({shape}, {dim})", f"np.indices({shape})[{dim}]")

    def gather(self, shape=None, type=None):
        rows, type = self.iota(shape) if shape else self.fit(self.any_tile(), "i32"), type or self.any_type()
        x, columns = self.array((11, 13), type, "read"), self.iota(rows.shape)
        where = f"({rows} + {self.any_number()}) % 11, {columns} % 13"
        if shape or self.chance(0.5):
            return self.let(rows.shape, type, SMALL, f"{x}[{where}]")
        mask = self.mask(rows)
        in_haul = f"{x}.at[{rows} % 11 + select({mask}, 0, 1000), {columns} % 13].load(mask={mask}, fill=4)"
        return self.let(rows.shape, type, SMALL, in_haul, f"np.where({mask}, {x}[{rows} % 11, {columns} % 13], 4)")

    def arithmetic(self):
        one = self.fit(self.any_tile())
        op = self.pick(("{} + {}", "{} * {}", "maximum({}, {})", "{} + {}" if one.type[0] == "u" else "{} - {}"))
        one, other = self.fit(one, bound=LIMITS[one.type] // (2 * SMALL)), self.beside(one, one.type)
        self.let(one.shape, one.type, max(one.bound, 2) * SMALL, op.format(*self.random.sample((one, other), 2)))

    def select(self):
        one = self.fit(self.any_tile())
        self.let(one.shape, one.type, max(one.bound, SMALL), f"select({self.mask(one)}, {one}, {self.beside(one, one.type)})")

    def convert(self):
        self.mask(self.any_tile()) if self.chance(0.3) else self.fit(self.any_tile(), self.any_type())

    def transpose(self):
        old = self.any_tile()
        shape, (i, j) = list(old.shape), self.random.sample(range(len(old.shape)), 2) if old.shape[1:] else (0, 0)
        shape[i], shape[j] = shape[j], shape[i]
        self.let(shape, old.type, old.bound, f"{old}.transpose({i}, {j})", f"{old}.swapaxes({i}, {j})")

    def reshape(self):
        old, shape = self.any_tile(), []
        for _ in range(self.between(0, 2)):
            left = old.size // math.prod(shape)
            shape.append(self.pick([divisor for divisor in range(1, left + 1) if left % divisor == 0]))
        shape.append(old.size // math.prod(shape))
        self.let(shape, old.type, old.bound, f"{old}.reshape({shape})")

    def slice(self, old=None, shape=None):
        old = old or self.any_tile()
        shape = shape or [self.pick((extent, extent, -(-extent // 2), self.between(1, extent))) for extent in old.shape]
        starts = [
            self.pick((0, whole - part, self.between(0, whole - part))) for whole, part in zip(old.shape, shape, strict=True)
        ]
        spans = ", ".join(f"{start}:{start + extent}" for start, extent in zip(starts, shape, strict=True))
        return self.let(shape, old.type, old.bound, f"{old}[{spans}]")

    def concat(self):
        parts = [self.fit(self.any_tile())]
        shape, type, dim = list(parts[0].shape), parts[0].type, self.random.randrange(len(parts[0].shape))
        for _ in range(self.between(1, 2)):
            shape[dim] = self.pick((shape[dim], self.pick(EXTENTS)))
            if sum(part.size for part in parts) + math.prod(shape) <= self.most:
                parts.append(self.shaped(shape, type))
        shape[dim] = sum(part.shape[dim] for part in parts)
        self.random.shuffle(parts)
        self.let(shape, type, max(part.bound for part in parts), f"concat([{', '.join(map(format, parts))}], {dim})")

    def broadcast(self):
        old = self.any_tile()
        at, extent = self.between(0, len(old.shape)), self.pick([each for each in EXTENTS if each * old.size <= self.most] or [1])
        if len(old.shape) < 4:
            shape, wider = (*old.shape[:at], extent, *old.shape[at:]), f"{old}[{':, ' * at}None]"
            self.let(shape, old.type, old.bound, f"b.full({shape}, {wider})", f"np.broadcast_to({wider}, {shape})")

    def foldable(self):
        """A tile, an op that it takes, and a bound for the result however many elements go into it."""
        old = self.any_tile()
        is_integer = old.type[0] in "iu"
        op = self.pick(("and", "or") if old.type == "bool" else ("add", "add", "min", "max", "xor" if is_integer else "max"))
        if op == "add":
            type = old.type if LIMITS[old.type] >= SMALL * old.size and old.type[1:] not in ("8", "16") else "f32"
            old = self.fit(old, "f16" if old.type == "f16" and SMALL * old.size <= LIMITS["f16"] else type, SMALL)
        old = self.fit(old, bound=60) if op == "xor" else old
        return old, op, {"add": old.bound * old.size, "xor": 64}.get(op, old.bound)

    def reduce(self):
        old, op, bound = self.foldable()
        dim, keeps = self.random.randrange(len(old.shape)), len(old.shape) == 1 or self.chance(0.6)
        shape = (*old.shape[:dim], *[1] * keeps, *old.shape[dim + 1 :])
        new = self.let(
            shape,
            old.type,
            bound,
            f"{old}.reduce('{op}', {dim}, keepdims={keeps})",
            f"OPS['{op}'].reduce({old}, {dim}, keepdims={keeps})",
        )
        if keeps and old.type != "bool" and self.chance(0.5):
            self.let(old.shape, old.type, 2 * SMALL, f"{self.fit(old, bound=SMALL)} + {self.fit(new, bound=SMALL)}")

    def scalar(self):
        old, op, bound = self.foldable()
        return self.let((), old.type, bound, f"{old}.reduce('{op}')", f"OPS['{op}'].reduce({old}, None)")

    def add_scalar(self):
        old = self.fit(self.any_tile(), bound=SMALL)
        self.let(old.shape, old.type, 2 * SMALL, f"{old} + {self.fit(self.scalar(), old.type, SMALL)}")

    def scan(self):
        old, op, bound = self.foldable()
        dim, reverse = self.random.randrange(len(old.shape)), self.chance(0.4)
        self.let(
            old.shape,
            old.type,
            bound,
            f"{old}.scan({dim}, '{op}', reverse={reverse})",
            f"accumulate('{op}', {old}, {dim}, {reverse})",
        )

    def combine(self):
        """The greatest element with the least tag, or a linear recurrence, which does not commute."""
        is_scan = self.chance(0.5)
        one = self.fit(self.any_tile(), "i32" if is_scan else None, SMALL if is_scan else None)
        other, dim = self.beside(one, "i32"), self.random.randrange(len(one.shape))
        if is_scan:
            one = self.let(one.shape, "i32", 10, f"{one} % 10 + 1")
            shape, call = one.shape, f"scan(then, ({one}, {other}), {dim}, reverse={self.chance(0.4)})"
        else:
            shape, call = (*one.shape[:dim], 1, *one.shape[dim + 1 :]), f"reduce(best, ({one}, {other}), {dim}, keepdims=True)"
        pair = f"pair{len(self.lines)}"
        self.say(f"{pair} = {call}")
        for index in self.pick(((0, 1), (0, 1), (0,), (1,))):
            self.let(shape, (one, other)[index].type, max(one.bound, 10), f"{pair}[{index}]")

    def any_factors(self, sums: str) -> tuple[str, str, bool]:
        """The types of two operands whose products sum into that type, and whether they have scales."""
        floats = [(half, half) for half in HALVES] * 2 + [("f32", "f32")] * 2
        floats += [("f8e4m3", "f8e4m3"), ("f8e4m3fnuz", "f8e4m3fnuz"), *[tuple(self.random.choices([*FLOATS_OF_8], k=2))] * 2]
        integers = [("i8", "i8"), ("i8", "i8"), ("u8", "i8"), ("i8", "u8"), ("u8", "u8"), ("i16", "i16"), ("i32", "i32")]
        is_scaled = sums[0] == "f" and self.chance(0.4)
        pairs = {"f32": floats + integers[:4] * is_scaled, "i32": integers}.get(sums, [(sums, sums)])
        return (*self.pick(pairs), is_scaled)

    def scales(self, m: int, k: int, n: int) -> str:
        """Options for one side or both. Each scale is at most 2, so that sums stay exact."""
        many = self.pick([groups for groups in (1, 1, 2, 3, 4, k // 32, k // 16) if groups and k % groups == 0])
        counts, options = self.random.sample((many, self.pick((1, many))), 2), ""
        shapes = {"left": (self.pick((m, m, 1)), counts[0]), "right": (counts[1], self.pick((n, n, 1)))}
        for side in self.pick((["left"], ["right"], shapes, shapes)):
            scale = "2.0"
            if self.chance(0.85):
                whole, type = self.shaped(shapes[side], "i32"), self.pick(("f32", "f32", "f16", "bf16", "f8e8m0"))
                numbers = f"{whole} % 2 + 1" if type == "f8e8m0" else f"{whole} % 5 - 2"
                scale = f"cast({numbers}, '{type}')"
            options += f", {side}_scales={scale}"
        return options

    def product(self, sums, rows=None, columns=None):
        """The text of two operands and of the options, and the shape and bound of their product."""
        (*types, is_scaled), old = self.any_factors(sums), self.any_tile()
        while True:
            m, k, n = rows or self.pick(EXTENTS), self.pick(EXTENTS), columns or self.pick(EXTENTS)
            if len(old.shape) == 2 and not rows and self.chance(0.7):
                m, k, n = (*old.shape, n) if self.chance(0.6) else (m, *old.shape)
            if all(-(-a // 16) * -(-b // 16) <= 32 for a, b in ((m, k), (k, n), (m, n))) and m * n <= self.most:
                break
        operands = []
        for shape, type in zip(((m, k), (k, n)), types, strict=True):
            turn = ".T" * self.chance(0.3)
            tile = self.shaped(shape[::-1] if turn else shape, type)
            is_shared = self.chance(0.3) and self.has_room(tile.shape, type)
            operands.append(f"{self.shared_array(tile) if is_shared else tile}{turn}")
        options = self.scales(m, k, n) if is_scaled else ""
        options += ", tf32=True" * (types[0] == "f32" and self.chance(0.5))
        return ", ".join(operands), options, (m, n), k * SMALL * SMALL * (4 if is_scaled else 1)

    def dot(self):
        type = self.pick(("f32",) * 8 + ("i32", "i32", "i32", "f64", "i64"))
        operands, options, shape, bound = self.product(type)
        sums = f", {self.shaped(shape, type)}" if self.chance(0.4) else ""
        self.let(shape, type, bound + SMALL, f"b.dot({operands}{sums}{options})", f"dot({operands}{sums}{options})")

    def through_shared(self):
        old = self.fit(self.any_tile())
        if not self.has_room(old.shape, old.type):
            return
        array, way = self.shared_array(old), self.pick(("whole", "window", "indices"))
        if way == "whole":
            turn = ".T" * (len(old.shape) == 2 and self.chance(0.5))
            self.let(old.shape[::-1] if turn else old.shape, old.type, old.bound, f"{array}{turn}.tile()", f"{array}{turn}")
        elif way == "window":
            origin = [self.pick((0, extent // 2)) for extent in old.shape]
            shape = tuple(extent - start for extent, start in zip(old.shape, origin, strict=True))
            in_haul = f"{array}.at[{str(origin)[1:-1]}].tile({shape})"
            self.let(shape, old.type, old.bound, in_haul, f"window({array}, {origin}, {shape}, None)")
        else:
            index = self.fit(self.any_tile(), "i32")
            self.let(index.shape, old.type, old.bound, f"{array}[{', '.join(f'{index} % {extent}' for extent in old.shape)}]")

    def store(self, old=None):
        """By a window that may pass the array's edges, and perhaps to be read again."""
        old = self.fit(old or self.any_tile())
        is_atomic, reads_again = old.type in ("i32", "f32") and old.bound < 2**16 and self.chance(0.2), self.chance(0.1)
        whole = [max(1, extent + self.pick((0, 0, 0, 8, -1))) for extent in old.shape]
        origin = ", ".join([self.any_number(), *(self.pick(("0",) * 8 + ("1", "-1")) if extent > 2 else "0" for extent in whole)])
        y = self.array((TRIPS + 1, *whole), old.type, "read_write" if is_atomic or reads_again else "write")
        call = "atomic_tile('add', " if is_atomic else "copy_tile("
        self.say(f"b.{call}{y}.at[{origin}], {old})", f"put({y}, [{origin}], {old}, {is_atomic})")
        if reads_again and not is_atomic and not self.in_pipeline:
            origin = ", ".join(["three", *"1" * len(whole)])
            in_haul = f"{y}.at[{origin}].tile({old.shape})"
            self.let(old.shape, old.type, max(old.bound, SMALL), in_haul, f"window({y}, [{origin}], {old.shape}, None)")

    def scatter(self):
        old = self.fit(self.any_tile(), self.pick(("i32", "f32", "i64")), SMALL)
        mask = self.mask(old)
        if self.chance(0.5):
            y, index = self.array((13,), old.type, "read_write"), self.shaped(old.shape, "i32")
            in_numpy = f"np.add.at({y}, {index} + 6, {old} * {mask})"
            self.say(f"{y}.at[{index} + 6].atomic('add', {old}, mask={mask})", in_numpy)
        else:
            y, index = self.array((old.size,), old.type, "write"), f"({old.size - 1} - iota({old.size})).reshape({old.shape})"
            in_haul = f"{y}.at[{index.replace('iota', 'b.iota')}].store({old}, mask={mask})"
            self.say(in_haul, f"{y}[:] = np.where({mask}, {old}, {y}[::-1].reshape({old.shape})).ravel()[::-1]")

    def print(self):
        old = self.fit(self.any_tile(), "i32")
        old = self.slice(old, [min(extent, 7) for extent in old.shape]) if old.size > 512 else old
        call = f"print('{old} {{}} {{}}', {self.iota(old.shape)}, {old})"
        self.say(f"b.{call}", f"note_{call}")

    def assert_(self):
        """It holds for each element, and would not for padding."""
        old = self.fit(self.any_tile(), "i32")
        dim = self.random.randrange(len(old.shape))
        holds = f"(abs({old}) <= {old.bound}) & (b.iota({old.shape}, {dim}) < {old.shape[dim] - 3} + three)"
        self.say(f"b.assert_({holds}, '{old}')", f"assert (abs({old}) <= {old.bound}).all()")

    def declare(self):
        """A variable keeps a small bound, unless it sums products."""
        sums = self.chance(0.4)
        if sums:
            shape = self.pick(((16, 8), (64, 32), (64, 40), (40, 24), (3, 96), (128, 16), (32, 64), (64, 64)))
            shape = shape if math.prod(shape) <= self.most else (32, 32)
        first = self.shaped(shape, self.pick(("f32", "f32", "f32", "i32"))) if sums else self.fit(self.any_tile(), bound=SMALL)
        variable = Tile(f"v{len(self.lines)}", first.shape, first.type, LIMITS["f32"] if sums else SMALL)
        self.say(f"{variable} = b.var({first})", f"{variable} = {first}")
        self.variables.append(variable)

    def get(self, variable):
        return self.let(variable.shape, variable.type, variable.bound, f"{variable}.get()", f"{variable}")

    def assign(self):
        variable = self.pick(self.variables)
        if variable.bound > SMALL:
            operands, options, _, _ = self.product(variable.type, *variable.shape)
            self.say(
                f"{variable}.set(b.dot({operands}, {variable}{options}))", f"{variable} = dot({operands}, {variable}{options})"
            )
            return
        old, other = self.get(variable), self.beside(variable, variable.type)
        new = self.fit(self.let(old.shape, old.type, 2 * SMALL, f"{old} + {other}"), bound=SMALL)
        self.say(f"{variable}.set({new})", f"{variable} = {new}")

    @contextmanager
    def block(self, in_haul, in_numpy):
        self.say(in_haul, in_numpy)
        tiles, variables = len(self.tiles), len(self.variables)
        self.depth += 1
        yield
        self.store_unused(tiles, variables)
        self.depth -= 1
        del self.tiles[tiles:], self.variables[variables:]

    def body(self):
        if self.chance(0.5):
            self.get(self.pick(self.variables))
        self.steps(self.between(0, 3))
        self.assign()

    def condition(self):
        if self.chance(0.7):
            return f"{self.any_number()} {self.pick(('<', '==', '>'))} {self.between(1, 4)}"
        return f"{self.fit(self.scalar(), 'i32')} % 2 == 0"

    def branch(self):
        self.declare()
        condition = self.condition()
        with self.block(f"with b.if_({condition}):", f"if {condition}:"):
            self.body()
        if self.chance(0.5):
            with self.block("with b.else_():", "else:"):
                self.body()

    def loop(self):
        self.declare()
        counter, trips, was_in_pipeline = (
            f"i{len(self.lines)}",
            self.pick(("three", "three - 3", "three + 2", "2")),
            self.in_pipeline,
        )
        manner = ""
        if not was_in_pipeline and self.chance(0.6):
            self.in_pipeline = True
            manner = f", stages={self.between(1, 3)}, specialize={self.chance(0.3)}, separate_waits={self.chance(0.3)}"
        with self.block(f"for {counter}_ in b.range({trips}{manner}):", f"for {counter}_ in range({trips}):"):
            self.counters.append(f"{counter}_")
            self.body()
            if not self.in_pipeline and self.chance(0.3):
                condition, jump = self.condition(), self.pick(("break", "continue"))
                with self.block(f"with b.if_({condition}):", f"if {condition}:"):
                    self.say(f"b.{jump}_()", jump)
                self.assign()
        self.counters.pop()
        self.in_pipeline = was_in_pipeline

    @contextmanager
    def role(self, first, warps):
        outside, self.tiles, self.variables, self.role_warps = (self.tiles, self.variables), [], [], warps
        with self.block(f"with b.role({first}, {warps}):", "if True:"):
            yield
        (self.tiles, self.variables), self.role_warps = outside, None

    def roles(self):
        """One to three, on any warps. Each may take a tile that the block or an earlier role left in shared memory."""
        handed = []

        def hand_over():
            old = self.fit(self.any_tile())
            if old.size <= 2048 and self.has_room(old.shape, old.type):
                handed.append((self.shared_array(old), old))

        def take_over():
            array, old = self.pick(handed)
            self.let(old.shape, old.type, old.bound, f"{array}.tile()", array)

        if self.chance(0.5):
            hand_over()
        end = 0
        for _ in range(self.between(1, 3)):
            first = end if end < self.warps and self.chance(0.7) else self.random.randrange(self.warps)
            end = min(first + self.pick((1, 2, 3, 4, 4, 4, 8)), self.warps)
            with self.role(first, end - first):
                if handed and self.chance(0.6):
                    take_over()
                self.steps(self.between(1, 3))
                if self.chance(0.5):
                    hand_over()
        if handed:
            take_over()

    def steps(self, count):
        steps = [self.read, self.iota, self.gather, self.select, self.convert, self.concat, self.broadcast, self.add_scalar]
        steps += [self.through_shared, self.store, self.scatter, self.combine, self.scan, self.slice]
        steps += [self.arithmetic, self.transpose, self.reshape, self.reduce] * 2 + [self.dot] * 3
        steps += [self.assert_, self.print]
        steps += [self.branch, self.loop, self.loop] * (self.depth < 2) + [self.roles] * (self.depth < 2 and not self.role_warps)
        for _ in range(count):
            self.pick(steps)()

    def store_unused(self, first_tile, first_variable):
        for variable in self.variables[first_variable:]:
            self.get(variable)
        self.any_tile()
        while tile := next((tile for tile in self.tiles[first_tile:] if not tile.is_used), None):
            self.store(tile)
