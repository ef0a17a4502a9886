import base64
import json
import zlib
from types import SimpleNamespace

import lxml.html
import plotly.graph_objects
import pytest

from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.monitoring import words
from calibforge.monitoring.report import packing
from calibforge.monitoring.report.figures import Rate, retention_by_round
from tests.monitoring.runs import MARKUP, cli, write_evaluation


def report(folder, tmp_path):
    out = tmp_path / "new folder" / "report.html"
    cli(folder, "report", "--out", str(out))
    return out


def parse(out):
    return lxml.html.parse(out, lxml.html.HTMLParser(huge_tree=True)).getroot()


def stories(page):
    chunks = [json.loads(zlib.decompress(base64.b64decode(s.text))) for s in page.find_class("chunk")]
    return [story for chunk in chunks for story in chunk]


def charts(page):
    drawn = page.xpath("//figure[div]")
    return {chart.findtext("h2"): json.loads(chart.find("div").get("data-figure")) for chart in drawn}


def test_it_holds_every_candidate_and_valid_charts_and_fetches_nothing(simulated, tmp_path):
    page = parse(report(simulated, tmp_path))
    with LogReader(simulated) as reader:
        assert [story["id"] for story in stories(page)] == [row.id for row in reader.candidates()]
    figures = {title: plotly.graph_objects.Figure(figure) for title, figure in charts(page).items()}
    assert len(figures) >= 7
    ours, paper = figures["First-round outcomes"].data
    assert (sum(ours.y), paper.y) == (pytest.approx(1), (0.19, 0.61, 0.16, 0.04))
    assert page.xpath("//@src | //@href") == ["data:,"]
    assert words.DEMO_NOTICE in page.find(".//header").text_content()


def test_a_large_run_loses_only_the_text_of_first_drafts(simulated, tmp_path, monkeypatch):
    expected = stories(parse(report(simulated, tmp_path)))
    for change in (
        change for story in expected for first in story["revisions"][:1] for change in first["changes"]
    ):
        assert change["diff"]
        change["diff"] = ""
    monkeypatch.setattr(packing, "LARGE_RUN", 1)
    assert stories(parse(report(simulated, tmp_path))) == expected


def test_outside_text_is_escaped_in_the_page_and_in_chart_labels(tricky, tmp_path):
    page = parse(report(tricky.folder, tmp_path))
    assert MARKUP in page.find(".//header").text_content()
    assert not page.xpath("//img | //b")
    assert "<" not in json.dumps(charts(page)["Tags"]["data"][0]["y"])


def test_an_empty_run_and_an_evaluation_have_reports(run, tmp_path):
    assert charts(parse(report(run.folder, tmp_path))) == {}
    write_evaluation(run)
    assert charts(parse(report(run.folder, tmp_path)))["Solver pass rates"]["data"][0]["y"] == [1]


def test_a_bad_destination_is_refused_and_the_log_is_safe(tricky):
    (mine := tricky.folder.path / "mine.html").write_text("my notes")
    log = tricky.folder.log
    for out, cause in [(log, "would replace"), (log / "a.html", "cannot write"), (mine, "not a report")]:
        assert cause in cli(tricky.folder, "report", "--out", str(out), status=2).stderr
    assert mine.read_text() == "my notes"
    for _ in range(2):
        cli(tricky.folder, "report")
    assert tricky.summary().retained == 1


@pytest.mark.parametrize("name", ["attach", "status", "report"])
def test_a_folder_without_a_run_is_named(tmp_path, name):
    assert f"no run in {tmp_path}" in cli(RunFolder(tmp_path), name, status=2).stderr


def test_open_candidates_count_only_for_the_rounds_that_they_have_had():
    def curve(*ends):
        return retention_by_round([SimpleNamespace(status=status, rounds=rounds) for status, rounds in ends])

    assert curve(("retained", 1), ("discarded", 1), ("retained", 3), ("discarded", 0)) == pytest.approx(
        {1: 1 / 3, 2: 1 / 3, 3: 2 / 3}
    )
    assert curve(("retained", 1), ("open", 1), ("retained", 2), ("open", 2)) == {1: 0.25, 2: 0.625}


def test_wilson_intervals():
    assert Rate(5, 10).interval == pytest.approx((0.2366, 0.7634), abs=1e-4)
    assert Rate(0, 10).interval == pytest.approx((0, 0.2775), abs=1e-4)
