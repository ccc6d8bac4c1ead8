"""The manual's code compiles or runs, its links lead somewhere, and its lists are the library's."""

import re
import sys
from pathlib import Path

import pytest

import haul
from haul._native import decode, each, lib

ROOT = Path(__file__).resolve().parents[2]
GENERATED = ROOT / "docs/api.md"
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {GENERATED})]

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


@pages_with("c")
def test_c_compiles(page, root, shell, tmp_path):
    functions = (f"void block_{i}(void) {{\n{code}}}\n" for i, (_, code) in enumerate(blocks(page, "c")))
    (tmp_path / "page.c").write_text(PRELUDE + "".join(functions))
    shell(f"cc -std=c17 -Wall -Werror -Wno-unused-variable -I '{root}/include' -c page.c", tmp_path)
    assert "haul_" in shell("nm --undefined-only page.o", tmp_path)


@pages_with("python")
def test_python_runs(page, build, shell, tmp_path):
    (tmp_path / "page.py").write_text("".join(code for _, code in blocks(page, "python")) + "print('to the end')")
    folders = {"HAUL_CACHE_DIR": tmp_path, "HAUL_TUNE_DIR": tmp_path}
    assert shell(f"'{sys.executable}' page.py", tmp_path, PYTHONPATH=build / "python", **folders).endswith("to the end\n")


@pages_with("haul")
def test_text_compiles_for_both_vendors(page):
    for _, code in blocks(page, "haul"):
        assert all(haul.parse(code).compile(target).binary for target in ("sm_90", "gfx942"))


def test_the_tutorial_word_for_word(build, shell, tmp_path):
    printed, compared = "", 0
    for language, code in blocks(ROOT / "docs/tutorial.md", "haul", "sh", "output"):
        if language == "haul":
            (tmp_path / f"{haul.parse(code).name}.haul").write_text(code)
        elif language == "sh":
            script = f"exec 2>&1; PATH='{build}/bin':$PATH\n{code}"
            printed = shell(script, tmp_path, HAUL_CACHE_DIR=tmp_path, HAUL_TUNE_DIR=tmp_path)
        else:
            assert [line for line in code.splitlines() if line not in printed] == [], printed
            compared += 1
    assert compared == 3


@pytest.mark.parametrize("page", [*PAGES, GENERATED], ids=lambda page: page.name)
def test_links_and_names(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        goal = page.parent / path if path else page
        assert goal.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", goal.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    declared = set(re.findall(r"\w+", "".join(header.read_text() for header in (ROOT / "include/haul").glob("*.h"))))
    assert set(re.findall(r"`(haul_\w*[a-z0-9])`", text)) <= declared


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_reference_is_current(root, shell):
    assert shell(f"'{sys.executable}' scripts/api_reference.py", root) == GENERATED.read_text(), "run ./dev docs"
    assert {name for name in dir(lib) if name.startswith("haul_")} <= set(re.findall(r"\w+", GENERATED.read_text()))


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
