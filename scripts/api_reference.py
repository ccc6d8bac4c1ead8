"""Prints docs/api.md, which it makes from the public headers."""

import re
import textwrap
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "include/haul"
PARTS = {
    "Basics": ["base", "target", "kernel"],
    "Building": [
        "builder",
        "function",
        "ops",
        "math",
        "memory",
        "sync",
        "async",
        "bulk",
        "cluster",
        "tile",
        "values",
        "matrix",
        "tensor_memory",
        "lowlevel",
    ],
    "Compiling and running": ["compile", "cache", "device", "launch", "check", "tune", "jit"],
}
COMMENT = re.compile(r"^/\*(.*?)\*/\n", re.DOTALL | re.MULTILINE)
PLUMBING = re.compile(
    r"^#(ifndef HAUL_\w+_H\n#define .*|include .*|ifdef __cplusplus\n(.*\n)*?#endif)\n|#endif\n\Z", re.MULTILINE
)


def prose(comment: str) -> str:
    """A comment as Markdown, in which its indented lines stay as they are."""
    text = re.sub(r"^ \* ?", "", comment.strip(), flags=re.MULTILINE)
    text = re.sub(r"(?<=:\n)(  \S.*\n)+", lambda lines: f"\n{textwrap.indent(lines[0], '  ')}\n", text)
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text)


def section(name: str) -> str:
    pieces = COMMENT.split(PLUMBING.sub("", (FOLDER / f"{name}.h").read_text()).replace("\nHAUL_API ", "\n"))
    blocks = [f"### {name}.h"]
    for comment, code in zip(pieces[1::2], pieces[2::2], strict=True):
        blocks += [prose(comment), *(f"```c\n{group}\n```" for group in code.strip().split("\n\n") if group)]
    return "\n\n".join(blocks)


def reference() -> str:
    listed = [name for names in PARTS.values() for name in names]
    if unlisted := {path.stem for path in FOLDER.glob("*.h")} - {*listed, "haul", "locations"}:
        raise SystemExit(f"PARTS lacks {unlisted}")
    blocks = [
        "# C API reference",
        "`./dev docs` makes this page from the headers in `include/haul/`. `<haul/haul.h>` includes them all.",
    ]
    blocks.append("\n".join(f"- {part}: " + ", ".join(f"[{n}.h](#{n}h)" for n in names) for part, names in PARTS.items()))
    for part, names in PARTS.items():
        blocks += [f"## {part}", *map(section, names)]
    return "\n\n".join(blocks)


if __name__ == "__main__":
    print(reference())
