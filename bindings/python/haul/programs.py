"""Finished kernels and compiled programs. They pickle, and threads may share them.

Python takes longer to import `typing` and `dataclasses` than haul takes to compile, so what needs those is imported on first use.
An annotation names such a thing through `haul`, where `typing.get_type_hints` finds it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import haul
from haul._frameworks import untraced
from haul._native import NULL, Pointer, Shared, call, choice, decode, each, encode, fetch, ffi, finalizer, flags, lib, own


def native_options(chosen: haul.CompileOptions | None) -> Pointer:
    if chosen is None:
        return NULL
    from haul.compiling import compile_options

    return compile_options(chosen)


def _params(getter: Callable[..., Pointer], handle: Pointer) -> tuple[haul.Param, ...]:
    from haul.compiling import read_param

    return tuple(map(read_param, each(getter, handle)))


def _define(name: str, value: object) -> Pointer:
    from haul.dtypes import find_dtype

    return ffi.new("char[]", encode(f"{name}={str(find_dtype(value) or value).lower()}"))


@untraced
class Program(Shared):
    """A kernel that is compiled for one chip. It has a `name`, a `block` and its `shared_bytes`."""

    def __init__(self, handle: Pointer) -> None:
        self._describe(own(self, handle, lib.haul_program_destroy))

    def _describe(self, handle: Pointer) -> None:
        self._handle = handle
        info = lib.haul_program_get_info(handle)
        self.name = decode(info.name)
        self.block: tuple[int, ...] = tuple(info.block)
        self.shared_bytes: int = info.shared_bytes

    @cached_property
    @untraced
    def target(self) -> haul.Target:
        """The chip that it is for."""
        from haul.targets import read_target

        return read_target(lib.haul_program_get_info(self._handle).target)

    @cached_property
    @untraced
    def params(self) -> tuple[haul.Param, ...]:
        """Its parameters, in order."""
        return _params(lib.haul_program_param, self._handle)

    @staticmethod
    def open(saved: bytes) -> Program:
        """Makes a program from the bytes of `save`. They hold code, so take them only from where you would take a library."""
        return Program(fetch("haul_program *", lib.haul_program_open, ffi.from_buffer(saved), len(saved)))

    def _output(self, output: int) -> bytes:
        data, size = ffi.new("char **"), ffi.new("size_t *")
        call(lib.haul_program_output, self._handle, output, data, size)
        return bytes(ffi.buffer(data[0], size[0]))

    def text(self, form: haul.compiling.Form = "asm") -> str:
        """The program as haul's lowered IR, as LLVM IR, as PTX or AMD assembly, or as the compile report."""
        from haul.compiling import Form

        return self._output(choice("OUTPUT_", form, Form)).decode(errors="replace")

    def binary(self) -> bytes:
        """What the driver loads: PTX, or an AMD code object."""
        return self._output(lib.HAUL_OUTPUT_BINARY)

    def save(self) -> bytes:
        """The whole program as bytes, which any later version of haul can open."""
        return self._output(lib.HAUL_OUTPUT_SAVED)

    @property
    def notes(self) -> list[haul.Note]:
        """The lines of the compile report, as data."""
        from haul.compiling import read_note

        return list(map(read_note, each(lib.haul_program_note, self._handle)))

    def __reduce__(self) -> tuple[Callable[[bytes], Program], tuple[bytes]]:
        return Program.open, (self.save(),)


@untraced
class Kernel(Shared):
    """A finished kernel, which suits any chip. It has a `name`, and `str` gives it as .haul text."""

    def __init__(self, handle: Pointer) -> None:
        self._handle, self._destroy = handle, finalizer(self, handle, lib.haul_kernel_destroy)
        self.name = decode(lib.haul_kernel_name(handle))

    @cached_property
    @untraced
    def params(self) -> tuple[haul.Param, ...]:
        """Its parameters, in order."""
        return _params(lib.haul_kernel_param, self._handle)

    def _give_up(self) -> Pointer:
        """The handle, for a caller that will destroy it."""
        self._destroy.detach()  # type: ignore[attr-defined]
        return self._handle

    def compile(self, target: str, options: haul.CompileOptions | None = None) -> Program:
        """Compiles it for a chip, such as "sm_90" or "MI300X". That needs no GPU, and releases the GIL."""
        return Program(fetch("haul_program *", lib.haul_compile, self._handle, encode(target), native_options(options)))

    def text(self, *, locations: bool = False) -> str:
        """The kernel as .haul text. With `locations`, the text keeps each op's source position."""
        printed = fetch("char *", lib.haul_kernel_print, self._handle, flags("PRINT_", locations=locations))
        text = decode(printed)
        lib.haul_text_destroy(printed)
        return text

    def text_after(self, name: str, target: str, options: haul.CompileOptions | None = None) -> str:
        """The IR after the pass of this name, or after each pass for "all". It is for reading, and cannot be parsed."""
        printed = fetch(
            "char *", lib.haul_kernel_print_after, self._handle, encode(target), native_options(options), encode(name)
        )
        text = decode(printed)
        lib.haul_text_destroy(printed)
        return text

    def __str__(self) -> str:
        return self.text()

    def __reduce__(self) -> tuple[Callable[[str], Kernel], tuple[str]]:
        return parse, (self.text(locations=True),)


@untraced
def parse(text: str, file: str = "<text>", /, **defines: float | haul.dtypes.DTypeLike) -> Kernel:
    """Builds the kernel in .haul text. Each keyword replaces the value of the `const` of its name."""
    source = text.encode(errors="surrogateescape")
    pairs = [_define(name, value) for name, value in defines.items()]
    return Kernel(fetch("haul_kernel *", lib.haul_kernel_parse, source, len(source), encode(file), pairs, len(pairs)))
