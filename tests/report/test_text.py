"""Users' names stay text in every output."""

import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from markdown_it import MarkdownIt

from evalkit.analysis.evaluation import evaluate
from evalkit.cost import Cost
from evalkit.report import print_results, read_run, results_html, save_plots, write_run
from evalkit.text import FileNames, latex, printable
from tests.report.synthetic import make_scored, make_trials

NAMES = ["<script>", "[red]", "=1+1", "$x$", "a_b%", "# h", "_a|*b*`", ":smile:\x1b[2J\x07\n\u202e", r"$\frac$&amp;"]
SHOWN = [printable(name) for name in NAMES]
ALL = "".join(NAMES)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture(scope="module")
def results():
    """The names stand as systems, ids, groups, a condition, a sweep, options, notes and provenance."""
    trials = make_trials(len(NAMES), 2)
    trials = replace(
        trials,
        models=replace(
            trials.models, ids=pl.Series(NAMES), columns=trials.models.columns.with_columns(pl.Series(ALL, NAMES))
        ),
    )
    fields = {"options": {ALL: {ALL: ALL}}, "resolved": {ALL: {ALL: ALL}}, "notes": (ALL,), "sweep": {ALL: ALL}}
    scored = [make_scored(name, ALL, trials, noise=n, fitted_on=name, **fields) for n, name in enumerate(NAMES)]
    return evaluate(scored, Cost(), metrics=["eer"], by=[ALL], resamples=100, provenance={ALL: ALL})


@pytest.fixture
def printed(results, capsys):
    def run(style):
        print_results(results, style)
        text = capsys.readouterr().out
        assert not re.search("[\x07\u202e]|\x1b(?!\\[[\\d;]*m)", text)
        return text

    return run


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\n\x9b\u202eé") == r"a\x1b[2J\n\x9b\u202eé"


def test_in_a_colour_terminal(printed, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    text = printed("rich")
    assert "\x1b[1m" in text
    assert all(f"  {name}" in text for name in SHOWN)


def test_in_markdown(printed):
    page = Page(MarkdownIt("commonmark").enable("table").render(printed("markdown")))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td", "p", "strong", "ul", "li"}
    assert set(SHOWN) <= set(page.texts)
    assert not re.search(r"(?<!\\)\$", printed("markdown"))


def test_in_latex(printed):
    assert latex("<script>[red]$x$a_b%") == r"\textless{}script\textgreater{}{[}red{]}\$x\$a\_b\%"
    assert latex(r"\input{x}~^&#--") == r"\textbackslash{}input\{x\}\textasciitilde{}\textasciicircum{}\&\#-{}-"
    text = printed("latex")
    assert all(latex(name) in text for name in NAMES)
    assert not any(raw in text for raw in ("<script>", "[red]", "$x$", "a_b%", r"\frac"))


def test_in_csv(printed):
    header, *records = csv.reader(io.StringIO(printed("csv")))
    assert {record[0] for record in records} == {"'=1+1", *SHOWN} - {"=1+1"}
    assert not any(cell.startswith(("=", "+", "@")) for record in (header, *records) for cell in record)


def test_in_html_and_run_folders(results, tmp_path):
    write_run(results, tmp_path)
    for html in (results_html(results), (tmp_path / "report.html").read_text("utf-8")):
        page = Page(html)
        assert "script" not in page.tags
        assert set(SHOWN) <= set(page.texts)
        assert not re.search("[\x07\x1b\u202e]", html)
    stored = read_run(tmp_path).scored
    assert [one.system for one in stored] == stored[0].trials.models.ids.to_list() == NAMES


def test_in_plots(results, tmp_path):
    (path,) = save_plots(results, tmp_path, ["det"], "svg")
    texts = [element.text for element in ElementTree.parse(path).findall(".//{*}text")]
    assert all(any(text.startswith(f"{name}, ") for text in texts) for name in SHOWN)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.lists(st.text("aA.é/\\ ~2_:\0") | st.sampled_from(["CON", "é" * 300]), min_size=1, max_size=2)))
def test_file_names_stay_inside_and_apart(requests):
    names = FileNames()
    paths = [names.path(*request, suffix=".txt") for request in requests]
    folders = {str(parent).casefold() for path in paths for parent in path.parents}
    assert len({str(path).casefold() for path in paths} - folders) == len(requests)
    for path, request in zip(paths, requests, strict=True):
        assert len(path.parts) == len(request)
        assert all(re.fullmatch(r"(?![. ]|CON\b)[^/\\:\0]*[^. ]", part) for part in path.parts)
        assert all(len(part.encode()) < 255 for part in path.parts)
