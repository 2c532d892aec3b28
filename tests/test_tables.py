import csv
import gzip

import numpy as np
import pytest

from streams.tables import TableReader, TableWriter, lines


def table(rows, delimiter=",", decimal=".", cell="{}"):
    """A logger's file, and the values in it."""
    values = np.random.default_rng(rows).normal(0, 20, rows).round(2)
    body = [(f"2024-03-01T{k // 60 % 24:02}:{k % 60:02}", str(v).replace(".", decimal)) for k, v in enumerate(values)]
    return "".join(delimiter.join(map(cell.format, row)) + "\n" for row in [("Time", "Temp"), *body]), values


def read(tmp_path, content, *wanted, name="log.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with TableReader(path, **options) as reader:
        values = reader.read(reader.find(wanted) or None)
        assert reader.frames == len(values)
        return values


def below_header(extra):
    return lambda text: text.replace("\n", "\n" + extra, 1)


def after_row_two(extra):
    return lambda text: text.replace("2024-03-01T00:02", extra + "2024-03-01T00:02")


FORMS = {
    "semicolons and decimal commas": {"delimiter": ";", "decimal": ","},
    "tabs": {"delimiter": "\t"},
    "tabs and decimal commas": {"delimiter": "\t", "decimal": ","},
    "spaces": {"delimiter": " "},
    "aligned": {"delimiter": " ", "cell": "{:>18}"},
    "spaces and decimal commas": {"delimiter": " ", "decimal": ","},
    "bars": {"delimiter": "|"},
    "padded": {"cell": "  {} "},
    "quoted": {"cell": '"{}"'},
    "quoted and padded": {"cell": ' "{}" '},
    "quoted decimal commas": {"cell": '"{}"', "decimal": ","},
}
EDITS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "title": lambda text: "Boiler 2, March 2024\n\n" + text,
    "details": lambda text: "Device,TX-9\nRate,100\nSerial,4711\n" + text,
    "comments": lambda text: "# made by hand, 1 of 2\n# 3,4\n" + text,
    "names in a comment": lambda text: "# " + text,
    "units": below_header(",[degC]\n"),
    "blank row": after_row_two("\n"),
    "row of spaces": after_row_two("   \n"),
    "row of delimiters": after_row_two(",\n"),
    "comment among the data": after_row_two("# restarted,1\n"),
    "blank rows below": lambda text: text + "\n,\n,\n\n",
    "trailing delimiters": lambda text: text.replace("\n", ",\n"),
    "typeset minus": lambda text: text.replace(",-", ",\u2212"),
    "notes on several lines": lambda text: text.replace("\n", ',"a, b\nc"\n').replace('"a, b\nc"', "Note", 1),
    "notes on few rows": lambda text: text.replace("\n", ",Note\n", 1),
}


@pytest.mark.parametrize("rows", [5, 700])
@pytest.mark.parametrize("form", FORMS)
def test_every_delimiter_and_decimal_mark_gives_the_same_values(tmp_path, form, rows):
    text, values = table(rows, **FORMS[form])
    np.testing.assert_array_equal(read(tmp_path, text, "temp")[:, 0], values)
    np.testing.assert_array_equal(read(tmp_path, text.split("\n", 1)[1])[:, 0], values)


@pytest.mark.parametrize("rows", [5, 700])
@pytest.mark.parametrize("edit", EDITS)
def test_a_file_as_people_save_it_gives_the_clean_values(tmp_path, edit, rows):
    text, values = table(rows)
    np.testing.assert_array_equal(read(tmp_path, EDITS[edit](text))[:, 0], values)
    np.testing.assert_array_equal(read(tmp_path, EDITS[edit](text), "TEMP")[:, 0], values)


@pytest.mark.parametrize("seed", range(12))
def test_where_the_chunks_are_cut_changes_nothing(tmp_path, monkeypatch, seed):
    generator = np.random.default_rng(seed)
    monkeypatch.setattr(lines, "CHUNK_BYTES", int(generator.integers(300, 3000)))
    text, values = table(400)
    text = EDITS[generator.choice(list(EDITS))](text)
    np.testing.assert_array_equal(read(tmp_path, EDITS["CRLF"](text))[:, 0], values)


def test_gzip_is_read_and_a_cut_one_is_refused(tmp_path):
    text, values = table(700)
    packed = gzip.compress(text.encode())
    np.testing.assert_array_equal(read(tmp_path, packed, name="log.csv.GZ")[:, 0], values)
    with pytest.raises(ValueError, match="not a whole gzip"):
        read(tmp_path, packed[:-99], name="log.csv.gz")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_has_to_be_named(tmp_path, encoding):
    content = "t,T °C\n0,1.5\n1,2.5\n".encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read(tmp_path, content)
    assert read(tmp_path, content, "t °c", encoding=encoding).tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7\n", [7]),
        ("1\n2\n3\n", [1, 2, 3]),
        ("t\n1\n2\n3\n", [1, 2, 3]),
        ("Temp, inside\n1.5\n2.5\n", [1.5, 2.5]),
        ("temp\n1,5\n2\n-3,25\n", [1.5, 2, -3.25]),
        ("year,spots\n1700,5\n1701,11\n", [5, 11]),
        ("spots,year\n5,1700\n11,1701\n", [5, 11]),
        ("0.0,5\n0.1,3\n0.2,4\n", [5, 3, 4]),
        (",0\n0,5.5\n1,3.5\n2,4.5\n", [5.5, 3.5, 4.5]),
        ("date;time;level\n01.02.2024;12:00;1,234\n01.02.2024;12:01;1,236\n", [1.234, 1.236]),
        ("day,response time\nMon,3\nTue,2\nWed,4\n", [3, 2, 4]),
        ('x\n1\n""\n3\nNA\n#N/A\n', [1, np.nan, 3, np.nan, np.nan]),
        ("x\n1\n\n3\n", [1, 3]),
        ('Report\n""\nx\n""\n1\n', [np.nan, 1]),
        ("t,x\n0,\n1,NaN\n2, n/a\n3,inf\n4,1e3\n", [np.nan, np.nan, np.nan, np.inf, 1000]),
        ("t,x\n" + "".join(f"{k},\n" for k in range(400)) + "400,2\n", [np.nan] * 400 + [2]),
        ("t;x\n" + "".join(f"{k};0\n" for k in range(400)) + "400;0,5\n", [0] * 400 + [0.5]),
    ],
)
def test_the_one_signal_is_found_without_being_named(tmp_path, text, expected):
    np.testing.assert_array_equal(read(tmp_path, text), np.array(expected, float)[:, None])


def test_a_temperature_called_t_is_not_taken_for_time(tmp_path):
    assert read(tmp_path, "time,T,RH\n0,20,50\n1,20,51\n2,21,49\n").shape == (3, 2)


def test_without_a_time_column_a_row_of_empty_cells_is_a_missing_sample(tmp_path):
    values = read(tmp_path, "u,y\n3,2\n,\n1,4\n,\n")
    np.testing.assert_array_equal(values, [[3, 2], [np.nan, np.nan], [1, 4]])


@pytest.mark.parametrize("line", [2, 3, 500, 701])
@pytest.mark.parametrize("cell", ["oops", "#DIV/0!", "12 V", "1_000", '"1,234.5"', "1,5", '"3'])
def test_a_bad_cell_is_an_error_that_names_its_line(tmp_path, cell, line):
    rows = table(700)[0].splitlines()
    rows[line - 1] = f"{rows[line - 1].split(',')[0]},{cell}"
    with pytest.raises(ValueError, match=f"line {line}:"):
        read(tmp_path, "\n".join(rows))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x\n#DIV/0!\n1\n2\n", "line 2"),
        ("", "nothing in it"),
        ("time,temp\n", "no rows of numbers"),
        ("x\n1\n2\noops\n3\n4\n5\n6\n7\n8\n9\n", "line 4"),
        (table(700)[0] + "Total,123.4\n", "line 702.*Total"),
        (table(700)[0] + "2024-03-01T2\n", "line 702.*1 cell,"),
        ("t\tx\n0\t1,234\n1\t2,345\n", "--decimal"),
        ("1" * 5_000_000, "line of over 4,000,000"),
        ("1," * 200_000 + "\n", "100,000 columns"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, text, complaint):
    with pytest.raises(ValueError, match=complaint):
        read(tmp_path, text)


def test_columns_are_picked_by_name_in_any_case_or_by_number(tmp_path):
    text = 'time,a,"B, c",A,d,d\n0,1,2,3,4,5\n'
    assert read(tmp_path, text, "b, C", "6,a", "A").tolist() == [[2, 5, 1, 3]]
    with pytest.raises(ValueError, match="no column 'temp'; it has: time, a, B, c, A, d, d"):
        read(tmp_path, text, "temp")
    with pytest.raises(ValueError, match="by number: 5, 6"):
        read(tmp_path, text, "d")


def test_a_column_can_be_named_without_its_unit(tmp_path):
    text = "t,Temp (°C),RH [%],Flow (l/s),Flow (gpm),rh\n0,1,2,3,4,5\n"
    assert read(tmp_path, text, "temp", "RH [%]", "RH").tolist() == [[1, 2, 5]]
    with pytest.raises(ValueError, match="by number: 4, 5"):
        read(tmp_path, text, "flow")


@pytest.mark.parametrize(("last", "expected"), [("12:0", []), ("12:00:50", []), ("12:00:50,21.5", [21.5])])
def test_an_unended_last_line_is_left_out_only_if_it_lacks_cells(tmp_path, last, expected):
    values = np.arange(50) % 7 + 0.25
    text = "time,x\n" + "".join(f"12:00:{k:02},{value:.2f}\n" for k, value in enumerate(values))
    np.testing.assert_array_equal(read(tmp_path, text + last)[:, 0], [*values, *expected])


def test_written_numbers_keep_every_digit_and_text_cannot_become_a_formula(tmp_path):
    numbers = np.array([0.1 + 0.2, -1e-300, np.nan, 1e9 + 1 / 3])
    with TableWriter.open(tmp_path / "out.csv") as writer:
        writer.write_header(["=cmd()", "a;=b"])
        writer.write([np.array(["-0.5", "@x", '=A1,"', "12:00"]), numbers])
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'=cmd()", "a;=b"]
    assert [row[0] for row in rows] == ["-0.5", "'@x", "'=A1,\"", "12:00"]
    np.testing.assert_array_equal([float(row[1] or "nan") for row in rows], numbers)


@pytest.mark.parametrize("name", ["out.tsv", "out.csv.gz"])
def test_what_is_written_reads_back(tmp_path, name):
    values = np.random.default_rng(0).normal(size=(100, 2))
    with TableWriter.open(tmp_path / name) as writer:
        writer.write_header(["a", "b"])
        writer.write(list(values.T))
    with TableReader(tmp_path / name) as reader:
        np.testing.assert_array_equal(reader.read(), values)
