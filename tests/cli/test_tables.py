from fidstore.cli.tables import print_page, print_table
from fidstore.common.page import Column, Page, Section, Table, Verdict


def test_wide_characters_stay_themselves_and_keep_the_columns_aligned(capsys):
    print_table([["slot", "rows"], ["商品\u3000名", 12_000], ["a\x1b[2J", None]])
    assert capsys.readouterr().out.splitlines() == ["slot        rows", "商品\u3000名  12,000", r"a\x1b[2J       -"]


def test_printed_page_marks_rows_defines_columns_and_ends_with_its_verdict(capsys):
    table = Table(
        [Column("run"), Column("size", "What it takes.", "bytes")], [["a", 10], ["b", 2500]], marked={1: "pick"}
    )
    print_page(Page("Title", [Section("Which?", [table])], Verdict("Take b.", "It is better.")))
    lines = capsys.readouterr().out.splitlines()
    assert "b  <- pick  2.5 KB" in lines
    assert "  size: What it takes." in lines
    assert lines[-2:] == ["Take b.", "It is better."]
