"""Which files make up a library. The preprocessor is the reference."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fbgemm_xpu_jit import SourceError
from fbgemm_xpu_jit.building import libraries

HEADERS = ["one/a.hpp", "one/deep/b.inc", "two/a.hpp", "two/c.h", "d.hpp"]
SPELLINGS = ['#include "{from_root}"', "#include <{from_root}>", ' #  include"{relative}" // why']
includes = st.lists(st.tuples(st.sampled_from(HEADERS), st.sampled_from(SPELLINGS)), max_size=3)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@settings(max_examples=40)
@given(st.fixed_dictionaries(dict.fromkeys(["one/operators.cpp", *HEADERS], includes)))
def test_a_library_holds_exactly_what_the_compiler_reads(tmp_path_factory, graph):
    root = tmp_path_factory.mktemp("tree")
    for number, (file, included) in enumerate(graph.items()):
        lines = [
            spelling.format(from_root=name, relative=os.path.relpath(name, f"{file}/.."))
            for name, spelling in included
        ]
        write(
            root / file, "\n".join([f"#ifndef G{number}", f"#define G{number}", *lines, "#endif"])
        )
    rule = subprocess.check_output(["c++", "-MM", "-I.", "one/operators.cpp"], cwd=root, text=True)
    (family,) = libraries.families(root)
    assert set(family.files) == set(map(os.path.normpath, rule.replace("\\", "").split()[1:]))


def test_a_header_named_by_its_full_path_counts(tmp_path):
    write(tmp_path / "tree/one/operators.cpp", f'#include "{tmp_path}/mine/a.hpp"')
    write(tmp_path / "mine/a.hpp", '#include "b.hpp"')
    names = set()
    for text in "1", "2":
        write(tmp_path / "mine/b.hpp", text)
        names.add(libraries.families(tmp_path / "tree")[0].build_name())
    assert len(names) == 2


def test_editors_copies_are_not_compiled(tmp_path):
    for file in "operators.cpp", ".#k.sycl", "k.sycl~", ".ipynb_checkpoints/k-checkpoint.sycl":
        write(tmp_path / "one" / file, "")
    assert libraries.families(tmp_path)[0].units == ("one/operators.cpp",)


@pytest.mark.parametrize("file", ["one copy/operators.cpp", "one/$(k).sycl", "2d/operators.cpp"])
def test_a_name_that_would_reach_the_shell_or_a_namespace_is_refused(tmp_path, file):
    write(tmp_path / "one/operators.cpp", "")
    write(tmp_path / file, "")
    with pytest.raises(SourceError, match="a name that the build cannot take"):
        libraries.families(tmp_path)
