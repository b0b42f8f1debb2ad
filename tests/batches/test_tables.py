"""Files as people save them give the same inputs as a clean one, or a message with the line and the cause."""

import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from tasks_app.batches.tables import Kind, kind_of, read_table
from tasks_app.common.errors import Invalid

CLEAN = 'reference,prompt,options.seconds,hd\n007,"a kite, red",1.5,true\nA-2,"à l\'aube\nun héron",8,false\n'
SEMICOLONS = 'Reference;prompt;options.seconds;hd\n007;a kite, red;1,5;TRUE\nA-2;"à l\'aube\nun héron";8;FALSE\n'
ROWS = [
    ("007", {"prompt": "a kite, red", "options": {"seconds": 1.5}, "hd": True}),
    ("A-2", {"prompt": "à l'aube\nun héron", "options": {"seconds": 8}, "hd": False}),
]


def rows_of(content, kind=Kind.CSV, **options):
    content = content.encode() if isinstance(content, str) else content
    return [(row.reference, row.input) for row in read_table(content, kind, **options).rows]


def inputs_of(*arguments, **options):
    return [task_input for _, task_input in rows_of(*arguments, **options)]


def workbook(*rows, formats=None, hidden=(), hidden_columns=None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for place, number_format in (formats or {}).items():
        book.active[place].number_format = number_format
    for line in hidden:
        book.active.row_dimensions[line].hidden = True
    if hidden_columns:
        book.active.column_dimensions.group(*hidden_columns, hidden=True)
    book.save(saved)
    return saved.getvalue()


def rewritten(content, old, new):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return saved.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        "Prompts for Monday\n\n" + CLEAN + ",,,\n\n",
        "Prompts,,,\nExported,2026-01-05,,\n" + CLEAN,
        "Prompts, March\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
    ],
)
def test_a_csv_file_gives_the_same_however_it_was_saved(content):
    assert rows_of(content) == ROWS


@pytest.mark.parametrize("top", ["prompt\n", "Prompts for Monday\n\nprompt\n"])
def test_one_column_keeps_its_commas(top):
    prompts = ["a kite, red", "a heron, blue; at dawn", "owl, grey"]
    assert inputs_of(top + "\n".join(prompts)) == [{"prompt": prompt} for prompt in prompts]


def test_a_type_follows_from_all_of_a_columns_cells_unless_it_is_chosen():
    content = 'code,n,size,note,images\n007,"1,500",5,mine,"[""a""]"\n12,2,large,,\n'
    assert inputs_of(content, types={"n": "number", "note": "skip", "images": "json"}) == [
        {"code": "007", "n": 1500, "size": "5", "images": ["a"]},
        {"code": "12", "n": 2, "size": "large"},
    ]
    assert inputs_of(content, types={"n": "decimal_comma", "code": "number"})[0].items() >= {("n", 1.5), ("code", 7)}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.125", "-2", "2.250"], [1.125, -2, 2.25]),
        ([".5", "0.25", "−1"], [0.5, 0.25, -1]),
        (["TRUE", "false", "true"], [True, False, True]),
        (["007", "8", "9"], ["007", "8", "9"]),
        (["1", "true", "large"], ["1", "true", "large"]),
    ],
)
def test_a_plain_column_is_never_refused(delimiter, cells, values):
    content = "\n".join([f"prompt{delimiter}n", *(f"a kite{delimiter}{cell}" for cell in cells), f"sum{delimiter}"])
    assert [it.get("n") for it in inputs_of(content)] == [*values, None]


def test_a_workbook_gives_what_its_cells_show():
    content = workbook(
        ["Prompts"],
        [],
        ["reference", "prompt", "options.seconds", "hd"],
        [7, "a kite, red", "=3/2", True],
        ["A-2", "à l'aube_x000D_\nun héron ", 8.0, False],
        formats={"A4": "000"},
    )
    with pytest.raises(Invalid, match="line 4: cell C4 has a formula that was never worked out"):
        rows_of(content, Kind.WORKBOOK)
    assert rows_of(rewritten(content, b"</f><v />", b"</f><v>1.5</v>"), Kind.WORKBOOK) == ROWS
    dates = workbook(["day", "at"], [date(2026, 2, 1), datetime.fromisoformat("2026-02-01T09:30")])
    assert inputs_of(dates, Kind.WORKBOOK) == [{"day": "2026-02-01", "at": "2026-02-01T09:30:00"}]


def test_a_hidden_row_is_refused_unless_it_is_empty():
    rows = (["prompt"], ["a kite"], [], ["a wren"])
    assert len(rows_of(workbook(*rows, hidden=[3]), Kind.WORKBOOK)) == 2
    with pytest.raises(Invalid, match="line 4: is hidden or filtered out"):
        rows_of(workbook(*rows, hidden=[3, 4]), Kind.WORKBOOK)


def test_a_hidden_column_is_refused_unless_it_is_empty():
    rows = (["prompt", "spare", "customer"], ["a kite", None, "a private note"])
    for empty in ("BB", ("D", "XFD")):
        assert len(rows_of(workbook(*rows, hidden_columns=empty), Kind.WORKBOOK)) == 1
    with pytest.raises(Invalid, match="Column C is hidden"):
        rows_of(workbook(*rows, hidden_columns="BD"), Kind.WORKBOOK)


def test_a_workbook_that_is_damaged_or_unpacks_to_too_much_is_refused(monkeypatch):
    content = workbook(["prompt"], ["a kite"])
    with pytest.raises(Invalid, match="cannot be read as a workbook"):
        rows_of(content[:-40], Kind.WORKBOOK)
    with pytest.raises(Invalid, match="line 2: cell A2 has the error #REF!"):
        rows_of(workbook(["prompt"], ["#REF!"]), Kind.WORKBOOK)
    monkeypatch.setattr("tasks_app.batches.workbooks.MAX_WORKBOOK_BYTES", 2**20)
    with pytest.raises(Invalid, match="unpacks to more than 1 MiB"):
        rows_of(rewritten(content, b"a kite", b"a" * 2**20), Kind.WORKBOOK)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,n\na kite,1\nhéron,2".encode("cp1252"), "line 3: is not UTF-8"),
        ("prompt,n\na kite, red,1", 'line 2: has "1" in column 3, which has no name'),
        ('prompt,n\n"a\nkite",1\n"a heron,2\nowl,3', "line 4: has a cell that starts with a quote"),
        ("prompt,prompt\na,b", 'line 1: has two columns named "prompt"'),
        ("size,size.width\n1,2", 'line 1: the columns "size" and "size.width" clash'),
        ("a kite,5\na heron,8", "line 1: should name the columns"),
        ("a red kite\na heron", "line 1: should name the columns"),
        ("prompt\nkite,red\nheron,blue", "line 1: may be a title"),
        ("prompt;n\na kite;1,500", 'line 2: "1,500" in the column "n" can be read in more than one way'),
        ("prompt;n;cfg\na kite;1.500;0,5", '"1.500" in the column "n" can be read in more than one way'),
        ("prompt,negative prompt\nkite,blur,grain\nowl,text\nwren,text", 'line 2: has "grain" in column 3'),
        ("reference,prompt\nA-1,", "line 2: has nothing to send"),
        ("prompt,n\na,1\nprompt,n\nb,2", "line 3: repeats the names"),
        ("prompt,n\na,12 000\nb,7", 'line 2: "12 000" in the column "n" can be read'),
        ("reference,prompt,n\nA,a,1\nB,b,2\nTotal,,3", "line 4: looks like a row of totals"),
        ("prompt,n\n---,---\na,1", "line 2: has only dashes"),
        ("prompt,n\na,#DIV/0!", "line 2: has the spreadsheet's error #DIV/0!"),
        ("prompt,n\n", "no rows"),
        pytest.param("prompt\n" + "a kite\n" * 50_001, "50,000 rows at most", id="too many"),
    ],
)
def test_a_fault_names_its_line_and_cause(content, message):
    with pytest.raises(Invalid, match=message):
        rows_of(content)


def test_json_lines():
    assert inputs_of('\ufeff{"a": "b\u2028"}\r\n\r\n{"a": 2}', Kind.JSON_LINES) == [{"a": "b\u2028"}, {"a": 2}]
    with pytest.raises(Invalid, match=r"^line 3: is not JSON: Expecting ',' delimiter\. Each line"):
        rows_of('{"a": 1}\n\n{"a": 2\n', Kind.JSON_LINES)


def test_the_name_says_what_a_file_is_before_its_media_type():
    assert kind_of("application/vnd.ms-excel", "Monday.CSV") is kind_of("text/csv; charset=utf-8") is Kind.CSV
    with pytest.raises(Invalid, match="must be CSV"):
        kind_of("application/pdf", "prompts.pdf")
