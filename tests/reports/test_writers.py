"""Whatever is in a cell, each writer shows it as it is."""

import csv
from datetime import UTC, date, datetime
from decimal import Decimal
from html.parser import HTMLParser
from io import StringIO
from itertools import count

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from recon.reports import csv_file, html_file, xlsx_file
from recon.reports.tables import Badge, Document, Table

CONVERTED = ["4200001234202612011234567890", "007", "12E3", "1-2", "DEC1", "3 pm", "TRUE", "5%", "1月2日"]
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1", "＝1+1", "{=1}", "#N/A", "'quoted"]
PLAIN = ["O-1001", "3fa9c0", '订单,"一"\n二', "https://example.com", "<r>&</r>", "<script>x</script>"]
HUGE = Decimal("92233720368547758.07")


def document(*tables):
    return Document("A <title>", "=sub", "en", tables, [("=label", "=value")], [Badge("=notice", "warning")])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.rows, self.tags, self._is_in_cell = [], set(), False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(f"{name}={value[0]}" for name, value in attributes if name in ("href", "src"))}
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._is_in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._is_in_cell:
            self.rows[-1][-1] += data


def test_csv_marks_what_a_spreadsheet_would_change_and_leaves_numbers_alone():
    values = [Decimal("-12.50"), -3, date(2026, 12, 1), None, HUGE]
    content = b"".join(csv_file.chunks(["=head"], [CONVERTED + FORMULAS, PLAIN, values]))
    assert content.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(StringIO(content.decode("utf-8-sig"), newline=""))) == [
        ["'=head"],
        [f"'{text}" for text in CONVERTED + FORMULAS],
        PLAIN,
        ["-12.50", "-3", "2026-12-01", "", f"'{HUGE}"],
    ]


@pytest.mark.parametrize(
    "chunks",
    [
        lambda rows: csv_file.chunks(["n"], rows),
        lambda rows: html_file.chunks(document(Table("Endless", ["n"], rows))),
    ],
)
def test_rows_are_sent_before_the_last_is_read(chunks):
    assert any(b"900" in chunk for chunk in chunks([n] for n in count()))


def test_xlsx_keeps_text_as_text_and_amounts_exact(tmp_path):
    texts = [*CONVERTED, *FORMULAS, *PLAIN, "nul\x00bell\x07\uffff"]
    values = [Decimal("-9999999999999.99"), Decimal("0.001"), 7, HUGE, date(2026, 12, 1), date(1, 1, 1)]
    others = [datetime(2026, 12, 1, 8, tzinfo=UTC), "\udc80", "😀" * 20_000]
    table = Table("Odd: [names]/'", ["=head"], [[cell] for cell in (*texts, *values, *others)])
    xlsx_file.write(document(table), tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["out.xlsx"]
    [sheet] = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n", "d"}
    column = [cell.value for cell in sheet["A"]]
    *found, long = column[column.index("=head") + 1 :]
    assert [unescape(text) for text in found[: len(texts)]] == texts
    assert found[len(texts) :] == [
        *(-9999999999999.99, 0.001, 7, str(HUGE), datetime(2026, 12, 1), "0001-01-01"),
        *("2026-12-01 08:00:00+00:00", "\\udc80"),
    ]
    assert long.endswith("😀… [20,000]")
    assert len(long.encode("utf-16-le")) <= 2 * xlsx_file.CELL_CHARACTERS


@pytest.mark.parametrize(("rows", "sheets"), [(15, 2), (16, 3)])
def test_xlsx_spills_over_sheets_and_loses_no_row(tmp_path, rows, sheets):
    title = "Differences of a very long name indeed"
    long = Table(title, ["n"], ([n] for n in range(rows)), totals=[[rows]])
    xlsx_file.write(document(Table("Cover", ["n"], []), long), tmp_path / "out.xlsx", sheet_rows=10)
    _, *parts = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [sheet.title[-3:] for sheet in parts] == ["ame", "(2)", "(3)"][:sheets]
    assert [(sheet.max_row <= 10, sheet["A2"].value) for sheet in parts] == [(True, "n")] * sheets
    assert [cell.value for sheet in parts for cell in sheet["A"][2:]] == list(range(rows + 1))


@pytest.mark.parametrize("writer", [xlsx_file, html_file])
def test_a_failure_leaves_the_earlier_file_as_it_was(tmp_path, writer):
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(ZeroDivisionError):
        writer.write(document(Table("Failing", ["n"], ([1 // n] for n in range(-300, 1)))), tmp_path / "out")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_html_shows_every_row_as_text_and_loads_nothing():
    rows = [PLAIN, [HUGE, "a\u202eb\x00", Badge("<i>", "bad")], *([n] for n in range(html_file.PIECE_ROWS))]
    text = b"".join(html_file.chunks(document(*[Table("<t>", ["<h>"], rows, [["sum"]])] * 4))).decode()
    page = Page(text)
    assert page.rows[:3] == [["<h>"], PLAIN, ["92,233,720,368,547,758.07", "a\\u202eb\\x00", "<i>"]]
    assert (len(page.rows), page.rows[-1]) == (4 * (len(rows) + 3), ["sum"])
    assert {tag for tag in page.tags if "=" in tag or tag in ("script", "link", "img", "t")} == {"href=#"}
    assert "url(" not in text
