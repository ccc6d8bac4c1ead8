"""Random programs for tensor memory: a few tiles of sums, with products, reads and jumps among nested branches and loops.

What matters is where the issuing warp and the others hand the sums and the operands to each other, so the arithmetic is plain.
"""

from contextlib import contextmanager

from tile_programs import HALVES, Program, size_of

MOST_TRIPS = 4


class IssuedProducts(Program):
    def compose(self):
        self.blocks, self.warps = self.pick((1, 1, 2)), self.pick((4, 4, 8, 8, 16))
        self.type = self.pick((*HALVES, *HALVES, "f8e4m3"))
        self.rows = self.pick((64, 128, 128, 128, 256))
        self.inner = self.pick((32, 32, 64))
        widths = (64, 128) if self.blocks == 2 else (16, 32, 32, 48, 64, 128)
        self.width = self.pick([width for width in widths if self.rows * width <= 2048 * self.warps] or widths[:1])
        self.specializes, self.shared_left = self.chance(0.85), self.target.max_shared_bytes - (40 << 10)
        self.sums, self.residents, self.loops, self.products = [], [], 0, 0
        with self.indented("for rank in [b.cluster_rank()]:", "def run(rank, *):"):
            for _ in range(self.between(0, 2)):
                self.add_sums()
            self.body(self.between(2, 4), [self.pipelined_loop])
        arrays = ", ".join(f"{name}={name}" for name in self.arrays)
        self.lines[0] = (self.lines[0][0], f"def run(rank, {arrays}):")
        self.say("pass", f"for rank in range({self.blocks}): run(rank)")

    @contextmanager
    def indented(self, in_haul, in_numpy):
        """What is declared inside is stored at its end."""
        self.say(in_haul, in_numpy)
        self.depth += 1
        sums, residents, lines = len(self.sums), len(self.residents), len(self.lines)
        yield
        if len(self.lines) == lines:
            self.say("b.barrier()", "pass")
        for name in self.sums[sums:]:
            self.store_tile(f"{name}.get()", name)
        del self.sums[sums:], self.residents[residents:]
        self.depth -= 1

    def store_unused(self, *_):
        """`indented` has stored everything."""

    def body(self, count, musts=()):
        steps = [self.multiply] * 3 + [self.multiply_afresh, self.read_sums, self.change_sums, self.add_sums, self.maybe_jump]
        if self.depth < 4:
            steps += [self.branch] + [self.pipelined_loop, self.plain_loop, self.add_resident] * (not self.in_pipeline)
        chosen = [*musts, *(self.pick(steps) for _ in range(count - len(musts)))]
        for step in self.random.sample(chosen, len(chosen)):
            step()

    # Control.

    def condition(self):
        own = ["rank == 0"] * (self.blocks > 1 and self.chance(0.2))
        return self.pick(own or [f"{self.any_number()} {self.pick(('==', '!=', '>'))} {self.between(0, 3)}"])

    def branch(self):
        condition = self.condition()
        with self.indented(f"with b.if_({condition}):", f"if {condition}:"):
            self.body(self.between(1, 2))

    def maybe_jump(self):
        if self.chance(0.5):
            condition, jump = self.condition(), self.pick(("break", "continue", "continue") * bool(self.counters) + ("return",))
            with self.indented(f"with b.if_({condition}):", f"if {condition}:"):
                self.say(f"b.{jump}_()", jump)

    @contextmanager
    def counted(self, manner):
        self.loops += 1
        name, trips = f"i{self.loops}", self.pick(("three", "three", "three + 1", "2", "three - 2", "three - 3", *self.counters))
        with self.indented(f"for {name} in b.range({trips}{manner}):", f"for {name} in range({trips}):"):
            self.counters.append(name)
            yield
        self.counters.pop()

    def plain_loop(self):
        with self.counted(""):
            self.body(self.between(1, 3), [self.pipelined_loop] * self.chance(0.7))

    def pipelined_loop(self):
        if self.chance(0.5):
            self.add_sums()
        with self.counted(f", stages={self.between(2, 3)}, specialize={self.specializes}"):
            self.in_pipeline = True
            self.body(self.pick((1, 1, 2, 3, 4)), [self.pick((self.multiply, self.multiply, self.multiply_afresh))])
            self.in_pipeline = False

    # Operands.

    def takes_room(self, shape, copies):
        size = copies * shape[0] * shape[1] * size_of(self.type) + 1024
        self.shared_left -= size
        return self.shared_left >= 0

    def tile(self, shape, is_left):
        """The blocks have rows of their own, and the same right operands."""
        turn = self.pick(("", ".T"))
        shape = shape[:: -1 if turn else 1]
        x, flag = self.array((MOST_TRIPS + 2, *shape), self.type, "read", True), f", same_in_cluster={not is_left}"
        origin = f"{self.any_number()}{' + rank' * is_left}, 0, 0"
        return f"{x}.at[{origin}].tile({shape}{flag}){turn}", f"window({x}, [{origin}], {shape}, None){turn}"

    def add_resident(self):
        if self.takes_room((self.rows, self.inner), 1):
            name = f"r{len(self.lines)}"
            self.say(*(f"{name} = {text}" for text in self.tile((self.rows, self.inner), True)))
            self.residents.append(name)

    def left_operand(self):
        ways = ["read"] * 4 + ["made", "edited"] + ["resident"] * 3 * bool(self.residents)
        way = self.pick(ways + ["of sums"] * 3 * (bool(self.sums) and self.width == self.inner))
        if way == "resident":
            return (self.pick(self.residents),) * 2
        if way == "of sums":
            name = self.pick(self.sums)
            return f"({name}.get().to(i32) % 3).to(f32).to({self.type})", f"{name}.astype(int) % 3"
        in_haul, in_numpy = self.tile((self.rows, self.inner), True)
        if way == "read":
            return in_haul, in_numpy
        made = f"(-{in_haul}.to(f32)).to({self.type})"
        if way == "made":
            return made, f"-{in_numpy}"
        array = self.new_shared((self.rows, self.inner), self.type)
        self.shared_left -= self.rows * self.inner * 2
        self.say(f"b.copy_tile({array}, {made})", f"{array} = -{in_numpy}")
        return array, array

    def product(self, sums):
        """None if there is no more room."""
        self.products += 1
        if self.products > 5 or not self.takes_room((self.rows + self.width, self.inner), 3 if self.in_pipeline else 1):
            return None
        texts = zip(self.left_operand(), self.tile((self.inner, self.width), False), strict=True)
        return [f"dot({left}, {right}{f', {sums}' if sums else ''})" for left, right in texts]

    # Sums.

    def add_sums(self):
        if len(self.sums) < 3:
            name, full = f"sums{len(self.lines)}", f"full({self.rows, self.width}, {self.pick((0.0, 0.0, 0.0, 1.0))})"
            self.say(f"{name} = b.var(b.{full})", f"{name} = np.{full}")
            self.sums.append(name)

    def assign_to(self, name, in_haul, in_numpy):
        self.say(f"{name}.set({in_haul})", f"{name} = {in_numpy}")

    def multiply(self):
        name = self.pick(self.sums) if self.sums else None
        if not name:
            self.multiply_afresh()
        elif texts := self.product(name):
            self.assign_to(name, *texts)

    def multiply_afresh(self):
        if not (texts := self.product(None)):
            return
        if self.sums and self.chance(0.6):
            name = self.pick(self.sums)
            self.assign_to(name, *(text + self.addend(name) for text in texts))
        else:
            self.store_tile(*texts)

    def addend(self, name):
        return f" + {name}" * (len(self.lines) % 3 > 0)

    def change_sums(self):
        if self.sums:
            name, sign = (
                self.pick(self.sums),
                f"iota({self.rows})[:, None] // {self.pick((1, 40, 300))} * {self.any_number()} % 2",
            )
            text = self.pick((f"{name} * cast(1 - 2 * (b.{sign}), 'f32')",) * 2 + (f"{name} + 1", f"{name} * 0"))
            self.assign_to(name, text, text.replace("b.iota", "iota"))

    def read_sums(self):
        if self.sums:
            name = self.pick(self.sums)
            fold = ".max(1, keepdims=True)" * self.chance(0.3)
            self.store_tile(f"{name}.get(){fold}", f"{name}{fold}")

    def store_tile(self, in_haul, in_numpy):
        y = self.array((self.blocks, MOST_TRIPS + 1, self.rows, self.width), "f32", "write", True)
        origin = f"rank, {self.counters[-1] if self.counters else 0}, 0, 0"
        self.say(f"b.copy_tile({y}.at[{origin}], {in_haul})", f"put({y}, [{origin}], {in_numpy}, False)")
