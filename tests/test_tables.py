import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcf_torch._runtime.errors import UserError
from rcf_torch.files.output import atomically, escaped, unescaped
from rcf_torch.files.table import read_table

CLEAN = "id,width,height,label\n007,1.5,2,oak\nNA,0.25,-3,\nc,4,1e3,elm\nd,2,0.125,oak\n"
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Trees of 2026\n\n" + CLEAN,
    "padded title": "Trees, measured;;;\n;;;\n" + SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("id", "ID", 1).replace("label", "Label"),
    "a line break in a title": '"Trees,\nmeasured"\n' + CLEAN,
    "unnamed index": CLEAN.removeprefix("id"),
}


def read(folder, content, name="table.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(folder / name, **options)


@pytest.mark.parametrize("form", SAVED)
def test_files_as_they_are_saved(tmp_path, form):
    table = read(tmp_path, SAVED[form])
    assert table.features.tolist() == [[1.5, 2], [0.25, -3], [4, 1000], [2, 0.125]]
    assert (table.labels.tolist(), table.classes) == ([1, -1, 0, 1], ["elm", "oak"])
    assert table.ids == ["007", "NA", "c", "d"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-3", "tall"), r"line 3: column height is 'tall'.*data.ignore=\[height\]"),
        (CLEAN.replace("-3", ""), "line 3: column height has no value"),
        (CLEAN.replace("-3", "NaN"), "line 3: column height has no value"),
        (CLEAN.replace("-3", "1e99"), "line 3: column height is infinite"),
        (CLEAN.replace("1e3", '"1,000"'), "line 4: the comma in column height"),
        (CLEAN.replace("1e3", "1,000"), "line 4: column 5 has a value, but no name"),
        (CLEAN.replace("label", "kind"), "set data.label to one of id, width, height, kind"),
        (CLEAN.replace("elm", "Oak"), "labels 'oak' and 'Oak'"),
        (CLEAN.replace("elm", "oak."), r"labels 'oak' and 'oak\.'"),
        (CLEAN.replace("elm", "ｏａｋ"), "labels 'oak' and 'ｏａｋ'"),
        (CLEAN.replace("elm", '"elm'), "line 4: a quote is never closed"),
        (CLEAN.replace("elm", "érable").encode("cp1252"), "line 4: this is not utf-8"),
        (CLEAN + "Total,7.75,999,\n", "line 6: 'Total' sums up"),
        ("\n \n", "is empty"),
        ("a,label\n", "no rows below"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_options(tmp_path):
    text = "Key,a,note,kind\nx,1,big,é\ny,,small,b\nz,3,,b\n".encode("cp1252")
    options = {"label": "KIND", "row_id": "key", "ignore": ["note"], "encoding": "windows-1252"}
    table = read(tmp_path, gzip.compress(text), "t.csv.gz", fill_missing=True, **options)
    assert (table.features.tolist(), table.classes) == ([[1], [2], [3]], ["b", "é"])
    assert read(tmp_path, "1,2,a\n3,4,b\n", label="3").features.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("labels", [[2, -1, 10], [2.0, np.nan, 10], ["2", "", "10"]])
def test_npz(tmp_path, labels):
    np.savez(tmp_path / "a.npz", X=np.eye(3, dtype=np.uint8), y=labels)
    table = read_table(tmp_path / "a.npz")
    assert (table.labels.tolist(), table.classes) == ([0, -1, 1], ["2", "10"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": None, "X": [[1]]}, "Object arrays cannot be loaded"),
        ({"features": [[1]]}, "needs the arrays X and y"),
        ({"X": [[1]], "y": [1, 2]}, "must have shape"),
        ({"X": [[np.nan]], "y": [1]}, r"X\[0, 0\] is nan"),
        ({"X": [[1]], "y": [1], "train_idx": [0], "val_idx": [0], "test_idx": [5]}, "different"),
    ],
)
def test_faulty_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "a.npz")


@given(
    st.lists(st.tuples(*[st.floats(-1e6, 1e6, width=32)] * 2), min_size=1, max_size=9),
    st.sampled_from(",;\t|"),
    st.text('ab ,;"=é', min_size=1).map(str.strip).filter(bool),
)
def test_what_csv_writes_is_read_back(tmp_path_factory, rows, separator, label):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("a", "label", "b"), *((a, escaped(label), b) for a, b in rows)])
    table = read(tmp_path_factory.mktemp("table"), text.getvalue())
    assert (list(map(tuple, table.features.tolist())), table.classes) == (rows, [label])


@given(st.text("'=+-@1.a\t"))
def test_text_stays_text_in_a_spreadsheet(text):
    written = escaped(text)
    assert unescaped(written) == text
    assert not written.startswith(tuple("=+-@\t")) or np.isfinite(float(written))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with atomically(tmp_path / "a") as partial:
            partial.write_text("half")
            raise OSError

    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError):  # noqa: PT011
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
