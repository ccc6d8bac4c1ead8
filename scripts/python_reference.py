"""Prints docs/python-api.md, which it makes from the package's docstrings. It fails if a public name has none."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import haul

# Each part lists the modules that define its names.
PARTS = {
    "Making and calling a kernel": ["jitting", "calling", "parameters", "variants", "packs", "torch", "jax"],
    "Inside a kernel": ["language", "windows", "convolving", "values", "views"],
    "Types": ["dtypes"],
    "Math": ["functions", "combining"],
    "The builder": ["builder"],
    "Compiling": ["programs", "compiling", "targets"],
    "Devices and launches": ["devices", "launching"],
    "The checker and pictures": ["checks", "pictures"],
    "The tuner": ["tuning", "ray"],
    "Errors": ["errors"],
}
# Users get these from other calls, so their constructors are not shown.
MADE_BY_HAUL = {
    "DType",
    "Event",
    "Function",
    "Jit",
    "Kernel",
    "Launch",
    "Launcher",
    "Pack",
    "Program",
    "Run",
    "Stream",
    "Var",
    "Variant",
    "Window",
}
# A class that is made of these has a heading for each.
HEADINGS = {
    "Declaring": "Parameters, ids and control flow",
    "Tiling": "Tiles and products",
    "Copying": "A thread's own copies",
    "Syncing": "Barriers and warps",
    "Hinting": "Hints and assembly",
}
IN_MODULE = r"haul\.(\w+)\."


class Reference:
    def __init__(self) -> None:
        self.words: dict[str, tuple[object, ...]] = {}
        self.undocumented: list[str] = []

    def doc(self, name: str, thing: object) -> list[str]:
        """Its own paragraphs. A dataclass with none is given its signature, which does not count."""
        text = inspect.cleandoc(thing.__doc__ or "")
        if not text or (inspect.isclass(thing) and text.startswith(f"{thing.__name__}(")):
            self.undocumented.append(name)
        return [" ".join(paragraph.split()) for paragraph in re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text).split("\n\n")]

    def signature(self, function: Any) -> str:  # noqa: ANN401
        """It keeps only the annotations that are a choice of words."""
        kept = []
        for parameter in inspect.signature(function).parameters.values():
            scope = dict(getattr(inspect.unwrap(function), "__globals__", {}))
            for module in re.findall(IN_MODULE, str(parameter.annotation)):
                scope |= vars(getattr(haul, module))
            names = [name for name in re.findall(r"\w+", str(parameter.annotation)) if get_origin(scope.get(name)) is Literal]
            self.words |= {name: get_args(scope[name]) for name in names}
            if parameter.name != "self":
                kept.append(parameter if names else parameter.replace(annotation=parameter.empty))
        return re.sub(r": '([^']+)'", r": \1", re.sub(IN_MODULE, "", str(inspect.Signature(kept))))

    def entry(self, owner: str, name: str, thing: object) -> str:
        is_called = callable(thing) and not (inspect.isclass(thing) and issubclass(thing, Exception))
        bases = f" (a kind of `{thing.__base__.__name__}`)" if inspect.isclass(thing) and thing.__base__ else ""
        heading = f"- **`{name}`**" + (f"`{self.signature(thing)}`" if is_called else bases)
        return f"{heading}: " + "\n\n  ".join(self.doc(f"{owner}.{name}", thing))

    def members(self, kind: type) -> Iterator[str]:
        """Those that it has from a public class are listed there."""
        public = [base for base in kind.__mro__[1:] if getattr(haul, base.__name__, None) is base]
        bases = [base for base in kind.__mro__ if base.__module__.startswith("haul.")]
        bases = [base for base in bases if not any(issubclass(other, base) for other in public)]
        bases.sort(key=lambda base: list(HEADINGS).index(base.__name__) if base.__name__ in HEADINGS else -1)
        listed: list[str] = []
        for base in bases:
            names = [name for name in vars(base) if name[0] != "_" and inspect.getattr_static(kind, name) is vars(base)[name]]
            things = {name: getattr(kind, name) for name in names}
            entries = [self.entry(kind.__name__, n, t) for n, t in things.items() if inspect.isroutine(t) or type(t) is property]
            listed += [f"\n#### {HEADINGS[base.__name__]}\n", *entries] if base.__name__ in HEADINGS else entries
        if listed:
            yield "\n".join(listed)

    def section(self, name: str, kind: type) -> Iterator[str]:
        yield f"### {name}"
        opening = vars(kind).get("__init__")
        if dataclasses.is_dataclass(kind) and not any(
            field.default is not dataclasses.MISSING for field in dataclasses.fields(kind)
        ):
            yield "Fields: " + ", ".join(f"`{field.name}`" for field in dataclasses.fields(kind))
        elif opening and name not in MADE_BY_HAUL:
            yield f"`haul.{name}{self.signature(opening)}`"
        yield from self.doc(name, kind)
        if parent := next((base for base in kind.__bases__ if getattr(haul, base.__name__, None) is base), None):
            yield f"It also has all that a [`{parent.__name__}`](#{parent.__name__.lower()}) has."
        yield from self.members(kind)

    def part(self, things: dict[str, object]) -> Iterator[str]:
        classes = {name: thing for name, thing in things.items() if inspect.isclass(thing) and not issubclass(thing, Exception)}
        types = {name: thing for name, thing in things.items() if isinstance(thing, haul.DType)}
        if types:
            yield "The scalar types are " + ", ".join(f"`{name}`" for name in sorted(types, key=lambda n: types[n].code)) + "."
        if rest := [self.entry("haul", name, things[name]) for name in things if name not in {*classes, *types}]:
            yield "\n".join(rest)
        for name, kind in classes.items():
            yield from self.section(name, kind)


def public_names() -> Iterator[tuple[str, object]]:
    for name in haul.__all__:
        yield name, getattr(haul, name)
    for module in (haul.torch, haul.jax, haul.ray):
        yield from ((f"{module.__name__.removeprefix('haul.')}.{name}", getattr(module, name)) for name in module.__all__)


def main() -> None:
    reference, left = Reference(), dict(public_names())
    blocks = [
        "# Python reference",
        "`./dev docs` makes this page from the docstrings, which `help` shows too. Every name here is in the package `haul`.",
        ", ".join(f"[{part}](#{re.sub(r'[^a-z -]', '', part.lower()).replace(' ', '-')})" for part in PARTS),
    ]
    for part, modules in PARTS.items():
        names = [name for module in modules for name in left if left[name].__module__ == f"haul.{module}"]
        blocks += [f"## {part}", *reference.part({name: left.pop(name) for name in names})]
    rows = (f"| `{name}` | {', '.join(f'`{word!r}`' for word in words)} |" for name, words in sorted(reference.words.items()))
    blocks += ["## Choices", "\n".join(["| A parameter of this type | Is one of |", "|---|---|", *rows])]
    if left or reference.undocumented:
        sys.exit(f"with no docstring: {reference.undocumented}; in a module that PARTS lacks: {list(left)}")
    print("\n\n".join(blocks))


if __name__ == "__main__":
    main()
