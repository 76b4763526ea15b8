"""Nothing in a table gives the test labels away, and no setting of train_gsl.py is passed over."""

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from hypothesis import given
from hypothesis import strategies as st

from rcf_torch._runtime.errors import Notice, UserError
from rcf_torch.files.table import read_table
from rcf_torch.gsl import cli, datasets
from rcf_torch.gsl.config import Data

pytestmark = pytest.mark.filterwarnings("ignore::rcf_torch._runtime.errors.Notice")

LABELS = np.repeat([0, 1, 2], 20)
NOISE = np.random.default_rng(0).normal(size=(60, 3))
ROWS = np.arange(60)
PARTS = {"train": ROWS[ROWS % 4 < 2], "val": ROWS[2::4], "test": ROWS[3::8]}


def sheet(folder, shuffled=False, **columns):
    frame = pd.DataFrame(NOISE, columns=[*"abc"]).assign(**{"label": LABELS} | columns)
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    frame.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def archive(folder, **arrays):
    np.savez(folder / "table.npz", **{"X": NOISE, "y": LABELS} | arrays)
    return folder / "table.npz"


def split_of(path, seed=0):
    data = Data(path=str(path))
    return datasets.split(datasets.load(data), data, seed)


@given(st.sets(st.sampled_from(list(PARTS))), st.sampled_from(["{}_idx", "idx_{}", "{}_mask"]))
def test_any_part_of_a_split_is_respected(tmp_path_factory, given_parts, spelling):
    stored = {
        spelling.format(part): np.isin(ROWS, PARTS[part]) if "mask" in spelling else PARTS[part]
        for part in given_parts
    }
    split = split_of(archive(tmp_path_factory.mktemp("split"), **stored))
    train, validation, test = map(set, split)
    assert min(map(len, split)) > 0
    assert len(train | validation | test) == sum(map(len, split))
    assert "test" not in given_parts or test == set(PARTS["test"])
    assert "val" not in given_parts or validation == set(PARTS["val"])
    assert "train" not in given_parts or train <= set(PARTS["train"]) <= train | validation


def test_a_column_may_hold_the_split(tmp_path):
    split = split_of(sheet(tmp_path, subset=np.where(ROWS % 3, "Training", "test")))
    assert split.test.tolist() == ROWS[::3].tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_idx": ROWS[::2], "val_idx": []}, "no labelled row for the validation part"),
        ({"train_idx": ROWS, "test_idx": [3]}, "different labelled rows"),
        ({"test_idx": [1], "idx_test": [2]}, "name one part"),
        ({"split": ROWS % 3}, "seems to mark a split"),
        ({"X": np.c_[NOISE, ROWS]}, "column 4 numbers or orders"),
    ],
)
def test_faulty_archives(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        split_of(archive(tmp_path, **arrays))


@pytest.mark.parametrize("name", ["sample_id", "PatientID", "index", "Unnamed: 0.1", "level_0"])
def test_columns_named_like_ids_are_no_features(tmp_path, name):
    assert read_table(sheet(tmp_path, **{name: ROWS})).features.shape == (60, 3)
    assert read_table(sheet(tmp_path, id=ROWS, **{name: ROWS})).features.shape == (60, 3)


@pytest.mark.parametrize(
    ("name", "values", "shuffled"),
    [
        ("specimen", ROWS + 1001, True),
        ("accession", 10**9 + ROWS**2, True),
        ("taken", -1.7e9 - ROWS * 0.37, False),
        ("plate", ROWS // 5, False),
        ("diagnosis", 7 - LABELS, True),
        ("is_oak", (LABELS == 1) * 1, True),
        ("target", LABELS + NOISE[:, 0], True),
    ],
)
def test_columns_that_give_the_labels_away_are_refused(tmp_path, name, values, shuffled):
    path = sheet(tmp_path, shuffled, **{name: values})
    with pytest.raises(UserError, match=rf"data.ignore=\['?{name}"):
        read_table(path)
    assert read_table(path, ignore=[name]).features.shape == (60, 3)
    assert read_table(path, keep=[name]).features.shape == (60, 4)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_true_features_are_not_suspected(tmp_path, name):
    frame = getattr(sklearn.datasets, f"load_{name}")(as_frame=True).frame.sort_values("target")
    frame.to_csv(tmp_path / "table.csv")
    assert read_table(tmp_path / "table.csv").features.shape[1] == frame.shape[1] - 1


def test_copied_rows_are_not_scored(tmp_path):
    features = np.tile(NOISE, 2).repeat(2, 0)
    with pytest.warns(Notice, match="copies of others"):
        split = split_of(archive(tmp_path, X=features, y=LABELS.repeat(2)))
    assert len(split.test)
    assert not set(split.test // 2) & {*split.train // 2, *split.validation // 2}
    assert sum(map(len, split_of(archive(tmp_path, X=NOISE > 0)))) == 60  # Equal by chance.


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        *((f"0,1,2,{mark}", "0,1,2") for mark in ("-1", "-1.0", "NA", "nan", "?", "None")),
        *((f"elm,oak,{mark}", "elm,oak") for mark in ("-1", "NA", "NaN", "#N/A", "NULL")),
        ("-1,1", "1,-1"),
        ("-2,-1,0,1", "0,1,-1,-2"),
        ("+,-", "+,-"),
    ],
)
def test_marks_for_no_label(tmp_path, labels, classes):
    column = np.resize(labels.split(","), 60)
    table = read_table(sheet(tmp_path, label=column))
    assert table.classes == classes.split(",")
    assert np.array_equal(table.labels >= 0, np.isin(column, table.classes))


@pytest.mark.parametrize("labels", ["-1,0,1", "NA,EU,SA", "none,mild,severe", "NA,elm,oak,"])
def test_ambiguous_labels_are_refused(tmp_path, labels):
    path = sheet(tmp_path, label=np.resize(labels.split(","), 60))
    with pytest.raises(UserError, match=r"data\.no_label"):
        read_table(path)
    assert len(read_table(path, no_label=[]).classes) == 3
    assert len(read_table(path, no_label=labels.split(",")[:1]).classes) == 2


def test_repeated_ids_are_refused(tmp_path):
    path = sheet(tmp_path, id=ROWS % 50)
    with pytest.raises(UserError, match="line 52: the id '0' is also on line 2"):
        read_table(path)
    assert len(set(read_table(path, ignore=["id"]).ids)) == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("variant=mlp graph.k=3", "mlp has no graph"),
        ("--variants slaps,flow flow.loss_weight=2", "flow.loss_weight would have no effect"),
        ("data.label=kind", "set data.path"),
        ("data.path={} data.name=wine", "data.name would have no effect"),
        ("data.path={} data.label=y", "no named columns"),
        ("data.path={} data.train=9", "its own split"),
        ("device=cuda:99", "cannot run device=cuda:99"),
        ("device=abacus", "cannot run device=abacus"),
    ],
)
def test_settings_that_cannot_take_effect(tmp_path, capsys, arguments, message):
    path = archive(tmp_path, test_idx=PARTS["test"])
    with pytest.raises(SystemExit, match="1"):
        cli.main([*(word.format(path) for word in arguments.split()), f"output={tmp_path}/runs"])
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def test_a_log_gets_a_few_lines(tmp_path, capsys):
    cli.main(["variant=mlp", "epochs=50", f"output={tmp_path}"])
    assert len(capsys.readouterr().err.splitlines()) == 5
