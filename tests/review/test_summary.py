"""The summary that `bgs report --html` writes."""

import re
from html.parser import HTMLParser
from pathlib import Path

import bgs
from tests.archives import record, scene
from tests.review.pages import HOSTILE

NONE = ["\N{EN DASH}"]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_summary_stands_alone(results, tmp_path, cli):
    assert cli("report", results.root, "--html", tmp_path / "summary.html")[0] == 0
    for html in ((tmp_path / "summary.html").read_text(), results._repr_html_()):
        page = Parsed(html)
        links = [value for _, given in page.tags for name, value in given.items() if name in ("src", "href")]
        assert len(links) == 3 + 4  # a heat map for each camera, and a thumbnail for each event
        assert all(link.startswith("data:image/jpeg") for link in links)
        assert not re.search(r"<script|url\(|@import", html)
        assert {HOSTILE, "door", "tape", "2024-05-01/08/door/00.30.mp4"} <= set(page.texts)
        assert results.root.parent.name not in html
    assert "<details open>" in (tmp_path / "summary.html").read_text()  # so that it is printed


def test_summary_counts_the_time_that_it_draws(run, tmp_path):
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(2))
    record(tmp_path / "in", "gate", "2024-05-02T10:00", scene(2))[0].write_bytes(b"no video" * 100)
    run(tmp_path / "in", tmp_path / "out", timezone="UTC")
    page = Parsed(Path(bgs.report(tmp_path / "out", html=tmp_path / "summary.html")).read_text())
    texts = [text for text in page.texts if text]
    assert texts[texts.index("door") + 1 :][:6] == ["0", "25:59:58", "2.0 s", *NONE * 3]
    assert texts[texts.index("gate") + 1 :][:6] == ["0", "26:00:00", *NONE * 3, "some footage"]
    assert {"12:00", "02 May"} <= set(texts) and any(re.search(r"made on \d{4}-", text) for text in texts)
