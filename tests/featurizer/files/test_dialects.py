import csv
import io
import lzma
import random
import zipfile
import zlib
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from fidstore.common.errors import LimitError
from fidstore.featurizer import InputError
from fidstore.featurizer.files import Dialect, delimited, read_rows

TEXT = "click,user\n1,café\n0,007\n"
ROWS = [("1", "café"), ("0", "007")]


def cells(content, name="rows.txt", wanted=("click",), **dialect):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    chunks = read_rows(name, wanted, everything=True, dialect=Dialect(**dialect))
    return [row for chunk in chunks for row in pl.DataFrame(chunk).rows()]


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize(
    ("typed", "separator"),
    [("::", "::"), (" ", " "), ("space", " "), ("\\t", "\t"), ("TAB", "\t"), ("\\001", "\x01"), ("¦", "¦")],
)
def test_separator_is_taken_as_people_type_it(typed, separator):
    assert cells(TEXT.replace(",", separator), separator=typed) == ROWS


def test_long_separator_stays_in_a_quoted_cell():
    assert cells('1::"a::b"::c:d\n', wanted=["1"], separator="::") == [("1", "a::b", "c:d")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig"])
def test_encoding_is_followed(encoding):
    assert cells(TEXT.encode(encoding), encoding=encoding) == ROWS
    assert cells('{"click": "1", "user": "café"}\n'.encode(encoding), "rows.jsonl", encoding=encoding) == ROWS[:1]


@pytest.mark.parametrize(
    ("ending", "compress"),
    [
        *[
            (ending, lambda data, codec=codec: pa.compress(data, codec, asbytes=True))
            for ending, codec in {".GZ": "gzip", ".lz4": "lz4", ".zst": "zstd", ".br": "brotli"}.items()
        ],
        (".xz", lzma.compress),
        (".deflate", zlib.compress),
        (
            ".zip",
            lambda data: zipped({"in/": "", "in/rows.csv": data, "__MACOSX/in/._rows.csv": "x", ".DS_Store": "x"}),
        ),
    ],
)
def test_compressed_file_is_read(ending, compress):
    assert cells(compress(TEXT.encode("utf-16")), f"rows.csv{ending}", encoding="utf-16") == ROWS


def test_format_is_that_of_the_file_in_a_zip_and_parquet_needs_no_ending():
    table = pl.DataFrame(ROWS, schema=["click", "user"], orient="row")
    table.write_parquet("000000_0")
    assert cells(None, "000000_0") == ROWS
    assert cells(zipped({"a.parquet": Path("000000_0").read_bytes()}), "rows.zip") == ROWS
    assert cells(zipped({"a.jsonl": table.write_ndjson()}), "rows.zip") == ROWS


@pytest.mark.parametrize(
    ("content", "label", "message"),
    [
        ("51::7::1::1600000000\n38::2::0::1600000001\n", "3", "No separator was found.*--separator"),
        ("1::Up, Down (1995)::Drama|War\n2::Heat (1995)::Crime\n", "1", "No separator was found"),
        ("click user item\n1 51 7\n", "click", "No separator was found.*--separator"),
        ("1 51 7\n0 38 2\n", "1", "No separator was found"),
        ("1 51:1 107:1\n0\n-1 38:0.5 # a comment\n", "1", "is libsvm text"),
        ("2 qid:1 1:3 2:0\n", "1", "is libsvm text"),
        ("1 0:51:1 1:107:1\n", "1", "is libffm text"),
        ("1 |u user_51 |i item_7 price:0.4868\n-1 0.5 'tag| a b\n|u user_1\n", "1", "is Vowpal Wabbit text"),
        ('{"click": 1, "user": 2}\n', "click", "is JSON Lines. End its name in .jsonl"),
        (TEXT.encode("cp1252"), "click", "not UTF-8 text.*--encoding"),
        (TEXT.encode("utf-16"), "click", "not UTF-8 text.*--encoding"),
        ("click,user\n1,a\n".encode("utf-16-le"), "click", "not UTF-8 text.*--encoding"),
        ("1,a\n0,b\n", "click", "no header, name its columns by position"),
        ('click,query\n1,"iphone\n0,case\n', "click", "line 2: a quote before .* takes in the 1 rows"),
        ('click,query\n1,"iphone\n0,"case\n1,x\n', "click", "line 2: a quote before"),
        ('click,query\n1,a\n1,"iphone\n0,15"\n', "click", "line 3: a quote before"),
        ('query,click\n"iphone,1\n15",0\n', "click", "line 2: a quote before"),
    ],
)
def test_refusal_names_its_cause(content, label, message):
    with pytest.raises(InputError, match=message):
        cells(content, wanted=[label])


@pytest.mark.parametrize(
    ("name", "content", "dialect", "message"),
    [
        ("a.zip", zipped({"a.csv": TEXT, "b.csv": TEXT}), {}, 'holds 2 files, among them "a.csv", "b.csv"'),
        ("a.zip", zipped({"a.csv": TEXT})[:-30], {}, "cannot be read"),
        ("a.csv.xz", lzma.compress(TEXT.encode())[:-9], {}, "cannot be read"),
        ("a.json", '[\n  {"click": 1}\n]', {}, "lines of an array"),
        ("a.tar.gz", "x", {}, "is a tar archive"),
        ("a.snappy.orc", "x", {}, "is an ORC file"),
        ("a.jsonl", '{"click": "é"}'.encode("cp1252"), {}, "not UTF-8 text.*--encoding"),
        ("a.csv", TEXT, {"separator": ";"}, 'the separator ";" is not in its first line'),
        ("a.csv", TEXT, {"separator": ""}, "cannot be a separator"),
        ("a.csv", TEXT, {"encoding": "base64"}, "is not a text encoding"),
        ("a.csv", TEXT, {"encoding": "ascii"}, "is not ascii text"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_wrong_container_or_dialect_names_its_cause(name, content, dialect, message):
    with pytest.raises(InputError, match=message):
        cells(content, name, **dialect)


def test_tsv_without_quoting_keeps_its_quotes_and_its_rows():
    queries = ['"iphone 15" case', '"open', "plain", '15"', '"a" "b"', '"', 'a "b" c']
    rows = [(str(number % 2), query) for number, query in enumerate(queries)]
    assert cells("".join(f"{click}\t{query}\n" for click, query in rows), wanted=["1"]) == rows
    assert cells("".join(f"{query}\t{click}\n" for click, query in rows), wanted=["2"]) == [row[::-1] for row in rows]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_standard_quoting_is_read_wherever_a_block_ends(monkeypatch, separator, quoting):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 97)
    chance = random.Random(0)

    def text():
        return "".join(chance.choices(["a", "b c", '"', "\\", "\n", "\r\n", separator], k=chance.randint(1, 5)))

    rows = [(str(number), text(), "x", text()) for number in range(400)]
    written = io.StringIO()
    csv.writer(written, delimiter=separator, quoting=quoting).writerows([("click", "a", "b", "c"), *rows])
    assert cells(written.getvalue()) == rows


def test_text_of_two_lines_with_a_separator_is_one_cell_of_two_columns():
    assert cells('click\tpoem\n1\t"Roses\n\tare red"\n') == [("1", "Roses\n\tare red")]
    assert cells('click,review\n1,"Good.\nWell, mostly"\n') == [("1", "Good.\nWell, mostly")]


def test_quotes_escaped_by_backslashes_are_read():
    content = '"click";"title"\n"1";"The \\"A\\" &amp; B"\n"0";"\\"C\\""\n"1";"C:\\"\n"0";"é"\n'.encode("latin-1")
    assert [title for _, title in cells(content, encoding="latin-1")] == ['The "A" &amp; B', '"C"', "C:\\", "é"]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("|1x3 Cross validator\n25, Private, <=50K.\n38, ?, >50K.\n", ("25", "Private", "<=50K.")),
        ("1\ta,b,c,d,e\tx\n0\tf,g,h,i,j\ty\n", ("1", "a,b,c,d,e", "x")),
        ("1\x01a b\x01\\N\n0\x01c\x01d\n", ("1", "a b", "\\N")),
        ("1|Toy Story (1995)|0\n2|Heat (1995)|1\n", ("1", "Toy Story (1995)", "0")),
        ("1\t12:30\n0\t12:31\n", ("1", "12:30")),
    ],
)
def test_separator_of_a_file_with_no_header_is_found(content, first):
    rows = cells(content, wanted=["1"])
    assert (len(rows), rows[0]) == (2, first)


def test_long_row_is_read_up_to_a_limit_that_the_error_states(monkeypatch):
    long = "x" * 5_000_000
    assert cells(f"1,{long}\n0,y\n", wanted=["1"]) == [("1", long), ("0", "y")]
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 2**21)
    with pytest.raises(LimitError, match="a row of more than 2 MiB"):
        cells(None, wanted=["1"])
