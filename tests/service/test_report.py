"""Pages as plain data, written to a file. test_pages.py draws them in a browser."""

import html
import json
import re
from pathlib import Path

import numpy as np

from fidstore.common.page import Axis, Column, Line, LineChart, Page, Section, Table, Text
from fidstore.service.charts import over_time, soft_bucket_charts
from fidstore.service.report import write_page


def written(*blocks, title="Title", runs=()):
    write_page(Path("page.html"), Page(title, [Section("Section", blocks)], runs=runs))
    return Path("page.html").read_text(encoding="utf-8")


def drawn(*charts):
    return [json.loads(html.unescape(each)) for each in re.findall('data-chart="([^"]*)"', written(*charts))]


def chart_of(names):
    return LineChart("Chart", Axis("x"), Axis("y"), [Line(name, [1], [2]) for name in names])


def test_lines_never_share_a_colour_and_a_run_keeps_its_own():
    names = [f"run {number}" for number in range(300)]
    charts = drawn(chart_of(names), chart_of(names[::-5]), chart_of([names[7]]), chart_of(["twice", "twice"]))
    first, second, third, repeated = ({each["name"]: each["colour"] for each in chart["series"]} for chart in charts)
    assert len(set(first.values())) == 300
    assert (second | third).items() <= first.items()
    assert len(set(repeated.values())) == 2


def test_run_with_no_data_is_named_and_no_point_is_lost_to_a_logarithm():
    runs = [{"title": "full", "curve": [{"rows": 5, "auc": 0.0}, {"rows": 9, "auc": 0.9}]}, {"title": "empty"}]
    chart = over_time("AUC", runs, "auc", Axis("AUC", log=True))
    assert "empty (no data)" in written(chart)
    (description,) = drawn(chart)
    assert (description["series"][0]["points"], description["y"]["log"]) == ([[5, 0], [9, 0.9]], False)


def test_soft_buckets_of_every_slot_are_drawn_on_its_own_values():
    buckets = {f"slot {n}": {"values": [1.0, 30.0, 900.0], "shares": [[1, 0.5, 0], [0, 0.5, 1]]} for n in range(20)}
    charts = drawn(*soft_bucket_charts(buckets))
    assert len(charts) == 20
    assert charts[-1]["series"][1]["points"] == [[1, 0], [30, 0.5], [900, 1]]


def test_table_marks_its_pick_and_defines_its_columns():
    columns = [Column("run"), Column("size", "of the table", "bytes")]
    page = written(Table(columns, [["a", 999_000], ["b", np.int64(2_500_000)]], marked={1: "pick"}))
    (marked,) = re.findall('<tr class="marked">(.*?)</tr>', page, re.DOTALL)
    assert re.sub("<[^>]*>", " ", marked).split() == ["b", "pick", "2.5", "MB"]
    assert "<dt>size</dt> <dd>of the table</dd>" in page


def test_only_what_cannot_be_seen_is_escaped():
    page = written(Text("商品\u3000名 <b>\x1b\u202e"), title="clicks.v2\udce9")
    assert "商品\u3000名 &lt;b&gt;\\x1b\\u202e" in page
    assert "<h1>clicks.v2\\udce9</h1>" in page


def test_runs_are_kept_as_json_that_cannot_end_its_element():
    page = written(runs=[{"title": "</script>", "auc": float("nan"), "shares": np.ones(2, np.float32)}])
    (runs,) = re.findall('id="runs">(.*?)</script>', page)
    assert json.loads(runs) == [{"title": "</script>", "auc": None, "shares": [1, 1]}]
