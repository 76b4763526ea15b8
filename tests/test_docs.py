"""The manual's code and the examples run."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import rcf_command
import rcf_torch as rcf

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))
SHORT = {"train-dml": ["optimizer.steps=2", "progress=false"], "train-gsl": ["epochs=3"]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_pages(page, tmp_path, monkeypatch):
    """Each page's Python runs, and then its commands, with training cut short."""
    monkeypatch.chdir(tmp_path)
    Path("configs").symlink_to(ROOT / "configs")
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {})
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        line = re.sub(r"python train_(...)\.py", r"rcf train-\1", line)
        program, *arguments = shlex.split(line, comments=True)
        if program == "rcf" and "/path/to/" not in line:
            rcf_command.main(arguments + SHORT.get(arguments[0], []))


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    modules = rcf, rcf.ricci, rcf.gsl, rcf.manifold, rcf.transforms
    assert not [name for module in modules for name in module.__all__ if name not in page]


def test_the_cora_example(data, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["cora_gcn", str(data / "vectors/cora.npz"), "2", "2"])
    runpy.run_path(str(ROOT / "examples/cora_gcn.py"))
    assert capsys.readouterr().out.count("±") > 5


@pytest.mark.parametrize(("name", "more"), [("e_roads", []), ("internet_by_country", ["0"])])
def test_examples(data, tmp_path, monkeypatch, name, more):
    monkeypatch.setattr(sys, "argv", [name, str(data / "graphs"), str(tmp_path / "a.png"), *more])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert (tmp_path / "a.png").stat().st_size > 10_000
