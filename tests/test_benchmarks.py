"""The benchmark's cases, reports and chart. Nothing here is timed."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest
import torch

import fbgemm_xpu_jit
from benchmarks.cases.case import Case
from benchmarks.cases.draw import Draw
from benchmarks.cases.suites import cases_of
from benchmarks.measure import measure

from .processes import ROOT, finish, start

pytestmark = pytest.mark.emulator


def test_the_benchmark_checks_every_operator_and_writes_json(tmp_path):
    report = tmp_path / "report.json"
    only = "n=(1000|4096|26 x 512)$|64 x fixed 512|A=16 fixed 8|B=(512|64 uniform|8) (?!L=)"
    only += "| 512 of|1024 x 128|T=4 B=256|B=512$"
    options = "--suite", "baseline", "others", "--only", only, "--json", report
    finish(start(sys.executable, "-m", "benchmarks", *options))
    written = json.loads(report.read_text())
    assert written["hardware"] == "emulated XPU" and written["speedups"] == {}
    timed = {row["operator"] for row in written["cases"]}
    assert sorted(timed) == fbgemm_xpu_jit.operators()


def test_the_random_suite_follows_its_seed_and_scale():
    def labels(*draw):
        return [case.label for case in cases_of("random", Draw(*draw))]

    assert labels(1) == labels(1) != labels(2)
    small, large = (int(re.search(r"n=(\d+)", labels(1, scale)[0])[1]) for scale in (1, 10))
    assert large == 10 * small


def test_random_cases_agree_with_fbgemm(tmp_path):
    report = tmp_path / "report.json"
    options = "--suite", "random", "--scale", "0.001", "--only", "cumsum|permute_|reorder|range"
    finish(start(sys.executable, "-m", "benchmarks", *options, "--json", report))
    assert sum(row["compared"] for row in json.loads(report.read_text())["cases"]) > 15


def test_the_random_suite_draws_every_operator_that_has_a_kernel():
    drawn = {case.operator for case in cases_of("random", Draw(0))}
    assert sorted(set(fbgemm_xpu_jit.operators()) - drawn) == [
        "all_to_one_device",
        "get_infos_metadata",
        "merge_pooled_embeddings",
        "sum_reduce_to_one",
    ]


def test_a_case_that_fails_or_disagrees_is_reported():
    class Disagreeing(Case):
        def agrees(self, result, expected):
            return False

    def error(kind, *permute):
        case = kind("invert_permute", "", lambda device: (torch.tensor(permute, device=device),))
        return measure(case, "xpu", None).get("error")

    assert error(Case, 1, 0) is None
    assert "out of range" in error(Case, 1, 7)
    assert error(Disagreeing, 1, 0) == "The result differs from FBGEMM's."


def test_the_readmes_chart_is_drawn_from_the_published_report(tmp_path):
    def texts(svg):
        return [each.text for each in ElementTree.parse(svg).iterfind(".//{*}text")]

    report, drawn = ROOT / "docs/benchmark.json", tmp_path / "chart.svg"
    finish(start(sys.executable, "-m", "benchmarks.chart", report, drawn))
    assert sorted(texts(drawn)) == sorted(texts(ROOT / "docs/speedup.svg"))
    published = json.loads(report.read_text())
    assert published["hardware"] in " ".join(texts(drawn))
    assert f"**{published['speedups']['baseline']:.2f}x**" in (ROOT / "README.md").read_text()
