"""Text files as people save and type them, read whole and in chunks."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reference import cloud

from eigenlens import EigenlensError, analyze
from eigenlens.io import characters, grid

X = (cloud(200, [900, 300, 100, 40]) + 1500).round(2)
NAMES = ["Größe", "Févr", "Temp °C", "NA"]
FRAME = pd.DataFrame(X, columns=NAMES, index=pd.Index([f"s{i}" for i in range(200)], name="site"))
CLEAN = FRAME.to_csv()
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def written(pattern, **options):
    return FRAME.map(pattern if callable(pattern) else pattern.format).to_csv(**options)


def with_cell(value, row=150):
    frame = FRAME.astype(object)
    frame.iloc[row, 1] = value
    return frame.to_csv()


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return analyze(path, 2, **options)

    return run


def values(analysis):
    return analysis.filled.select(analysis.columns).to_numpy()


FORMS = {
    "clean": CLEAN,
    "no final newline": CLEAN.rstrip(),
    "tabs": FRAME.to_csv(sep="\t"),
    "bars": FRAME.to_csv(sep="|"),
    "semicolons": FRAME.to_csv(sep=";"),
    "european": FRAME.to_csv(sep=";", decimal=",").encode("cp1252"),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "thousands": written("{:,.2f}"),
    "european thousands": written(lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")), sep=";"),
    "spaced thousands": written(lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","), sep=";"),
    "currency": written(lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around commas": CLEAN.replace(",", " , "),
    "all quoted": FRAME.to_csv(quoting=1),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "".join(LINES).replace("\n", ",\n"),
    "declared separator": "sep=;\n" + FRAME.to_csv(sep=";"),
    "byte order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "utf-16": FRAME.to_csv(sep="\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Field survey, 2026\nOperator,Ann\n\n" + CLEAN,
    "padded title": "Field survey,,,,\n,,,,\n" + CLEAN + ",,,,\n\n",
    "comments": '# made by "logger 2\n#\n'
    + HEADER
    + "".join(LINES[:90])
    + "# recalibrated, 3 times\n"
    + "".join(LINES[90:]),
    "blank rows": HEADER + "".join(LINES[:90]) + "\n,,,,\n" + "".join(LINES[90:]),
    "units": HEADER + ",cm,cm,°C,kg\n" + "".join(LINES),
    "totals": CLEAN + "Total,1,2,3,4\n",
    "statistics": CLEAN + "Mean (n=200),1,2,3,4\nSD,1,2,3,4\n",
    "metadata like data": "Temp,25,Humidity,40,30\n\n" + CLEAN,
    "late accent": CLEAN.replace("Größe,Févr,Temp °C", "a,b,c").replace("s190,", "sé,").encode("cp1252"),
    "footnote": CLEAN + "\nSource: the spring field survey\n",
    "header one short": FRAME.to_csv(index_label=False),
    "empty first column": "".join("," + line for line in [HEADER, *LINES]),
    "line break in a label": CLEAN.replace("s120,", '"s\n120",').replace("s199,", '"s\n\n199",'),
    "inch mark in a label": CLEAN.replace("s120,", 's120 5" pipe,'),
    "label like a comment": CLEAN.replace("s120,", "#120,"),
    "late counter": FRAME.reset_index().to_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_table_in_any_form(form, read, any_length):
    result = read(FORMS[form])
    assert result.columns == (NAMES if form != "late accent" else ["a", "b", "c", "NA"])
    np.testing.assert_allclose(values(result), X, rtol=1e-15)
    np.testing.assert_allclose(result.eigenvalues, np.linalg.eigvalsh(np.corrcoef(X.T))[:-3:-1], rtol=1e-10)


def savetxt(**options):
    np.savetxt(buffer := io.StringIO(), X, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(("content", "names"), [
    (FRAME.to_csv(header=False), ["x2", "x3", "x4", "x5"]),
    (FRAME.reset_index().to_string(header=False, index=False), ["x2", "x3", "x4", "x5"]),
    (savetxt(), ["x1", "x2", "x3", "x4"]),
    (savetxt(header="a b c d"), list("abcd")),
    (savetxt(header="a,b,c,d", delimiter=","), list("abcd")),
    (FRAME.set_axis([900, 902, 904, 906], axis=1).to_csv(index=False), ["900", "902", "904", "906"]),
    (FRAME.set_axis([2019, 2020, 2022, 2025], axis=1).to_csv(), ["2019", "2020", "2022", "2025"]),
    (FRAME.set_axis([7157, 672, 1956, 348], axis=1).to_csv(), ["7157", "672", "1956", "348"]),
    ("a,b,c,d\n" + savetxt(delimiter=",", newline=",\n").replace(",\n", ",rerun\n", 1), list("abcd")),
    (pd.DataFrame(X).to_csv(), list("0123")),
    (pd.DataFrame(X).to_csv(index=False), list("0123")),
    (FRAME.set_axis(["a", "a", "a_2", ""], axis=1).to_csv(), ["a", "a_3", "a_2", "x5"]),
])  # fmt: skip
def test_headers(content, names, read, any_length):
    result = read(content)
    assert result.columns == names
    np.testing.assert_allclose(values(result), X)


def test_a_first_row_of_rising_answers_is_data(read):
    answers = np.vstack([[1, 2, 3, 4, 5], np.random.default_rng(0).integers(1, 6, (40, 5))])
    assert read(pd.DataFrame(answers).to_csv(index=False, header=False)).n_rows == 41


@pytest.mark.parametrize("marker", ["", "NA", "?", "n/a", "NaN", "#N/A", "n.d.", " ", "null", "-"])
@pytest.mark.parametrize("row", [0, 150])
def test_gap_markers(marker, row, read, any_length):
    result = read(with_cell(marker, row), missing="drop")
    assert (result.n_rows, result.missing_cells) == (199, 1)
    assert row + 2 not in result.scores["line"]


def test_a_label_may_look_like_a_gap(read, any_length):
    labels = read(with_cell("NA").replace("s151,", "NA,")).scores["site"]
    assert labels[151] == "NA"


def test_further_gap_markers(read, any_length):
    assert read(with_cell("-999.0"), gap_markers=[-999]).missing_cells == 1
    assert read(with_cell("n.m."), gap_markers="n.m.").missing_cells == 1


def test_rows_that_are_not_data_are_named(read, any_length):
    assert "start with #, from line 122" in " ".join(str(read(CLEAN.replace("s120,", "# s120,"))).split())
    assert "1 row with no values (line 2)" in str(
        read(CLEAN.replace(LINES[0], "s0,NA,NA,NA,NA\n").removeprefix("site"))
    )


def test_an_unlabelled_row_of_sums(read):
    assert read(CLEAN + ",".join(["", *map(str, X.sum(axis=0))])).n_rows == 200


@pytest.mark.parametrize("decimal", [".", ","])
def test_the_first_decimal_comes_late(decimal, read, any_length):
    late = np.where(np.arange(200)[:, None] > 150, X, X.round()) / 1
    content = "a;b;c;d\n" + "".join(";".join(f"{x:g}" for x in row).replace(".", decimal) + "\n" for row in late)
    np.testing.assert_allclose(values(read(content)), late, rtol=1e-5)


def test_a_column_that_starts_empty(read, any_length):
    late = np.arange(200) > 170
    result = read(
        FRAME.assign(
            note=np.where(late, "check", None), extra=np.where(late, X[:, 0] ** 2, np.nan), none=np.nan
        ).to_csv()
    )
    assert result.columns == [*NAMES, "extra"]
    assert result.set_aside == {"site": "text", "note": "text", "none": "no values"}


def test_variables_in_rows(read, any_length):
    result = read(FRAME.T.to_csv(sep="\t"), transpose=True)
    assert result.columns == NAMES
    assert result.scores[0, 0] == "s0"
    assert read(CLEAN, transpose=True).columns == list(FRAME.index)
    spectra = read(FRAME.set_axis(range(400, 800, 2)).to_csv(index_label="lambda"), transpose=True)
    assert (spectra.n_rows, spectra.columns[:2]) == (4, ["400", "402"])


THOUSANDS = "a;b\n" + "".join(f"{1 + i % 7},{100 + i};{2 + i % 3},{900 - i}\n" for i in range(200))


@pytest.mark.parametrize(("content", "message"), [
    ("", "is empty"),
    ("\n\n# nothing\n", "no table"),
    (HEADER, "no rows"),
    (with_cell("2o.5"), r"'Févr', line 152 holds '2o\.5'"),
    (with_cell("<0.01", 0), r"'Févr', line 2 holds '<0\.01'"),
    (CLEAN.replace(LINES[0], "s0,>999,>999,>999,>999\n"), "line 2 holds '>999'"),
    (CLEAN + CLEAN, "line 202 repeats the header"),
    (FRAME.assign(Févr=FRAME["Févr"].astype(object).mask(X[:, 1] < 1600, "<1600")).to_csv(), "holds '<1600'"),
    (with_cell("inf"), "'Févr', line 152 is infinite"),
    (with_cell("1,5"), "line 152 holds '1,5'"),
    (CLEAN.replace("s120,", "s120,7,"), "line 122 has 6 fields where the others have 5"),
    (CLEAN.replace(LINES[120], "s120,1,2\n"), "line 122 has 3 fields"),
    (CLEAN + "s200,1", "line 202 has 2 fields.*cut off"),
    (CLEAN.replace("s120,", '"s120,'), "line 122"),
    ("a,b,c\n" + "".join(LINES), "header in line 1 has 3 names"),
    (THOUSANDS, r"line 2 holds '1,100'.*decimal="),
    (gzip.compress(CLEAN.encode())[:-200], "cut off"),
    ('[{"a": 1, "b": 2}]', "not a table"),
    ("name,city\nAnn,Oslo\nBo,Rome\n", "at least 2 columns of numbers"),
], ids=lambda value: str(value)[-25:] if len(value) < 70 else "")  # fmt: skip
def test_refusals_name_the_file_and_the_cause(content, message, read, any_length):
    with pytest.raises(EigenlensError, match=f"table.csv.*{message}"):
        read(content)


def test_flags_override(read):
    assert values(read(THOUSANDS, decimal=","))[0, 0] == 1.1
    assert values(read(THOUSANDS, decimal="."))[0, 0] == 1100
    assert read(savetxt(), header=True).n_rows == 199
    assert read("1,2,3,4,5\n6,7,8,9,1\n" + CLEAN, skip=2).columns == NAMES
    assert read(CLEAN.replace(",", ":"), separator=":").columns == NAMES
    assert (
        read(CLEAN.replace("Größe", "温度").replace("é", "e").encode("shift_jis"), encoding="shift_jis").columns[0]
        == "温度"
    )
    assert read(with_cell("2o.5"), labels="Févr").n_rows == 200


def test_limits(read, monkeypatch):
    monkeypatch.setattr(grid, "MOST_COLUMNS", 3)
    with pytest.raises(EigenlensError, match="more than 3 columns"):
        read(CLEAN)
    monkeypatch.setattr(characters, "LONGEST_LINE", 2**20)
    with pytest.raises(EigenlensError, match="line is longer than 1 MB"):
        read("1," * 2**20)


PIECES = [
    *',;\t |"\n\r#.-\0',
    "\n\n",
    "1",
    "2.5",
    "1,234",
    "1e999",
    "NA",
    "a",
    "é",
    "sep=",
    "Total",
    "%",
    "\n1,2,3\n4,6,5\n",
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.binary(max_size=60),
    st.integers(0, 900),
    st.booleans(),
    st.booleans(),
)
def test_any_bytes_give_a_result_or_our_error(read, any_length, noise, position, alone, transpose):
    noise, clean = (
        noise.encode() if isinstance(noise, str) else noise,
        b"" if alone else CLEAN[:1500].rpartition("\n")[0].encode(),
    )
    try:
        result = read(clean[:position] + noise + clean[position:], transpose=transpose)
    except EigenlensError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(result.explained_variance_ratio).all()


@pytest.mark.parametrize("off_until", [60, 90])
def test_a_column_whose_numbers_start_late_is_not_taken_for_a_label(off_until, tmp_path, any_length):
    frame = FRAME.astype(object).assign(plant="A", shift=["1a"] * 150 + ["2b"] * 50)
    frame.iloc[:off_until, 1] = "off"
    frame.to_csv(path := tmp_path / "late.csv")
    with pytest.raises(EigenlensError, match=r"column 'Févr', line 2 holds 'off'.*gap_markers="):
        analyze(path)
    assert analyze(path, gap_markers="off").missing_cells == off_until
    assert set(analyze(path, labels="Févr").set_aside) == {"site", "Févr", "plant", "shift"}
