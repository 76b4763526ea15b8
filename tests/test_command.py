import csv
import subprocess
import sys
from pathlib import Path

import networkx
import pytest
import real_graphs
from sklearn.metrics import normalized_mutual_info_score

from rcf_command import main


@pytest.fixture
def barbell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("007,NA\nNA,=x\n=x,007\n=x,d\nd,é\né,f\nf,d\n", encoding="utf-8")
    return "in.csv"


def table(capsys, *arguments):
    main([*map(str, arguments)])
    out, err = capsys.readouterr()
    return list(csv.DictReader(out.splitlines())), err


@pytest.mark.parametrize("name", real_graphs.SIZES)
def test_real_graphs(data, capsys, name):
    rows, err = table(capsys, "curvature", data / "graphs" / name)
    nodes, edges = real_graphs.SIZES[name]
    assert f"{nodes:,} nodes, {edges:,} edges" in err
    assert len(rows) == edges
    assert ("is directed" in err) == (name in ("wiki-Vote.txt.gz", "out.foodweb-baydry"))


def test_curvature_under_the_users_ids(barbell, capsys):
    rows, err = table(capsys, "curvature", barbell)
    assert list(rows[3].values()) == ["'=x", "d", "1", "-0.666666666667"]
    assert "100%" in err
    rows, err = table(capsys, "curvature", barbell, "--kind=ricci", "--alpha=0", "--nodes", "-q")
    assert (rows[0], err) == ({"node": "007", "ricci_curvature": "0.416666666667"}, "")


@pytest.mark.parametrize("kind", ["resistance", "ricci"])
def test_a_flow_can_be_read_again_and_drawn(barbell, capsys, kind):
    for source, steps, target in (barbell, 1, "a"), ("a.csv", 1, "b"), (barbell, 2, "c"):
        main(["flow", source, f"--kind={kind}", f"--steps={steps}", f"-o{target}.csv"])
    twice, once = (list(csv.reader(Path(f"{f}.csv").read_text("utf-8").split()))[1:] for f in "bc")
    assert [float(row[2]) for row in twice] == pytest.approx([float(row[2]) for row in once])
    for command in "flow", "curvature", "communities":
        main([command, barbell, f"--kind={kind}", "--plot=a.png", "-o", "a.graphml"])
        assert Path("a.png").stat().st_size > 5000
    found = dict(networkx.read_graphml("a.graphml").nodes(data="community"))
    assert found == {"007": 0, "NA": 0, "=x": 0, "d": 1, "é": 1, "f": 1}


def test_communities_find_the_football_conferences(data, capsys):
    rows, _ = table(capsys, "communities", data / "graphs/football.gml")
    teams = real_graphs.read_gml(data / "graphs/football.gml").nodes.values()
    assert [row["node"] for row in rows] == [team["label"] for team in teams]
    found = [row["community"] for row in rows]
    assert normalized_mutual_info_score([team["value"] for team in teams], found) > 0.85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("curvature in.csv -o in.csv", "is the input"),
        ("curvature in.csv -o no/a.csv", "no folder"),
        ("curvature in.csv -o a.xlsx", "must end in .csv or .graphml"),
        ("curvature in.csv --alpha 0.5", "goes with --kind ricci"),
        ("curvature in.csv --weight w", "no columns named 'w'"),
        ("curvature other.csv", "cannot read other.csv"),
        ("flow in.csv --steps -1 -o a.csv", "at least 0"),
    ],
)
def test_faults_end_in_a_message_and_write_nothing(barbell, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments.split())
    assert [path.name for path in Path().iterdir()] == [barbell]


def test_help_needs_no_torch():
    program = "import sys, rcf_command; sys.modules['torch'] = None; rcf_command.main(['--help'])"
    assert "communities" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_info(capsys):
    main(["info"])
    assert "backend              native" in capsys.readouterr().out
