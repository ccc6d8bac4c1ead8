"""The manual's code compiles or runs, its links lead somewhere, and its lists are the library's."""

import re
import sys
from itertools import chain
from pathlib import Path

import pytest

import haul
from haul._native import decode, each, lib

ROOT = Path(__file__).resolve().parents[2]
GENERATED = {ROOT / "docs/api.md": "api_reference.py", ROOT / "docs/python-api.md": "python_reference.py"}
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - set(GENERATED))]

# What a fragment of C may use without declaring it.
PRELUDE = """#include <haul/haul.h>
#include <stdio.h>
extern haul_builder *b;
extern haul_value *x, *y, *w, *tile, *sums, *me, *zero, *row, *column, *to, *from, *count, *leader, *full, *box, *value;
extern haul_value *tile_start, *place_in_tile;
extern haul_kernel *kernel; extern haul_program *program; extern haul_diag *diag;
extern haul_device *device; extern haul_function *function; extern haul_launch *launch;
extern const char *bytes; extern size_t size; extern int64_t rows, columns; extern void *stream;
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
"""


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name)


@pytest.fixture
def follow(build, shell, tmp_path):
    variables = {"PYTHONPATH": build / "python", "HAUL_CACHE_DIR": tmp_path, "HAUL_TUNE_DIR": tmp_path}
    return lambda page: shell(
        f"PATH='{build}/bin':$PATH '{sys.executable}' '{ROOT}/scripts/run_page.py' '{page}'", tmp_path, **variables
    )


@pages_with("c")
def test_c_compiles_also_as_cxx(page, root, shell, tmp_path):
    functions = (
        code if "int main" in code else f"void block_{i}(void) {{\n{code}}}\n" for i, (_, code) in enumerate(blocks(page, "c"))
    )
    (tmp_path / "page.c").write_text(PRELUDE + "".join(functions))
    shell(f"cc -std=c17 -Wall -Werror -Wno-unused-variable -I '{root}/include' -c page.c", tmp_path)
    assert "haul_" in shell("nm --undefined-only page.o", tmp_path)
    shell(f"${{CXX:-c++}} -x c++ -std=c++17 -pedantic-errors -fsyntax-only -I '{root}/include' page.c", tmp_path)


def test_the_readmes_c_program_runs(root, build, shell, tmp_path):
    ((_, code),) = blocks(root / "README.md", "c")
    (tmp_path / "app.c").write_text(code)
    script = f"cc app.c -I '{root}/include' -L '{build}/lib' -lhaul -Wl,-rpath,'{build}/lib' && ./a.out"
    assert shell(script, tmp_path, HAUL_CACHE_DIR=tmp_path) == "10 26\n"


@pages_with("python")
def test_python_runs(page, follow, tmp_path):
    """A picture that a page's code saves is the one that the manual shows."""
    assert f" {len(blocks(page, 'output'))} of its outputs" in follow(page)
    if page.name == "pictures.md":
        drawn, shown = ({path.name: path.read_text() for path in at.glob("*.svg")} for at in (tmp_path, ROOT / "docs/pictures"))
        assert drawn and drawn == shown, "run ./dev docs"


@pages_with("haul")
def test_text_compiles_for_both_vendors(page):
    for _, code in blocks(page, "haul"):
        assert all(haul.parse(code).compile(target).binary for target in ("sm_90", "gfx942"))


def test_the_tutorial_without_python(follow):
    assert " 3 of its outputs" in follow(ROOT / "docs/tutorial-text.md")


def test_a_page_that_shows_the_wrong_output_fails(follow, tmp_path):
    (tmp_path / "wrong.md").write_text("```python\nprint(1 + 1)\n```\n\n```output\n3\n```\n")
    with pytest.raises(AssertionError, match=r"wrong\.md shows\s+3"):
        follow(tmp_path / "wrong.md")


def test_the_package_runs_the_command(build, shell, tmp_path):
    script = f"'{sys.executable}' -m haul --version; '{sys.executable}' -m haul nonsense || echo $?"
    assert shell(script, tmp_path, PYTHONPATH=build / "python") == shell(f"'{build}/bin/haul' --version", tmp_path) + "2\n"


@pytest.mark.parametrize("page", [*PAGES, *GENERATED], ids=lambda page: page.name)
def test_links_and_names(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", text)):
        goal = page.parent / path if path else page
        assert goal.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", goal.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    declared = set(re.findall(r"\w+", "".join(header.read_text() for header in (ROOT / "include/haul").glob("*.h"))))
    assert set(re.findall(r"`(haul_\w*[a-z0-9])`", text)) <= declared


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_the_references_are_current(page, root, build, shell):
    made = shell(f"'{sys.executable}' -B scripts/{GENERATED[page]}", root, PYTHONPATH=build / "python")
    assert made == page.read_text(), "run ./dev docs"


def test_the_references_have_every_name():
    in_c, in_python = (set(re.findall(r"\w+", page.read_text())) for page in GENERATED)
    assert {name for name in dir(lib) if name.startswith("haul_")} <= in_c
    classes = [
        thing
        for thing in (getattr(haul, name) for name in haul.__all__)
        if isinstance(thing, type) and not issubclass(thing, Exception)
    ]
    assert {name for name in (*haul.__all__, *chain.from_iterable(map(dir, classes))) if name[0] != "_"} - in_python == set()


def test_a_public_name_needs_a_docstring(root, build, shell):
    program = "import haul, python_reference; haul.Builder.barrier.__doc__ = haul.Site.__doc__ = None; python_reference.main()"
    with pytest.raises(AssertionError, match=r"no docstring: \['Builder.barrier', 'Site'\]"):
        shell(f"'{sys.executable}' -B -c '{program}'", root / "scripts", PYTHONPATH=build / "python")


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("checker", [f"`{decode(name)}`" for name in each(lambda _, kind: lib.haul_finding_kind_name(kind), None)]),
        ("chips", [decode(lib.haul_target_at(i).name) for i in range(lib.haul_target_count())]),
        ("lowlevel", re.findall(r'"(llvm\.[\w.]+)"', (ROOT / "lib/target/intrinsics.c").read_text())),
    ],
)
def test_lists_are_whole(page, names):
    assert len(names) > 10
    assert [name for name in names if name not in (ROOT / f"docs/{page}.md").read_text()] == []
