"""The manual's code and the examples run."""

import json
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
# The code blocks of each page as they were released, which must go on running.
RELEASED = json.loads((ROOT / "tests/released/manual-0.2.0.json").read_text(encoding="utf-8"))
SHORT = {"train-dml": ["optimizer.steps=2", "progress=false"], "train-gsl": ["epochs=3"]}


def code_blocks(page):
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    return {kind: re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL) for kind in ("python", "sh")}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("configs").symlink_to(ROOT / "configs")


def run_blocks(blocks, name):
    """A page's Python runs, and then its commands, with training cut short."""
    exec(compile("\n".join(blocks["python"]), name, "exec"), {})
    for line in "".join(blocks["sh"]).replace("\\\n", "").splitlines():
        line = re.sub(r"python train_(...)\.py", r"rcf train-\1", line)
        program, *arguments = shlex.split(line, comments=True)
        if program == "rcf" and "/path/to/" not in line:
            rcf_command.main(arguments + SHORT.get(arguments[0], []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_pages(page, workspace):
    run_blocks(code_blocks(page), page)


@pytest.mark.parametrize(
    "page", [page for page, blocks in RELEASED.items() if blocks != code_blocks(ROOT / page)]
)
def test_released_pages_that_have_changed_since(page, workspace):
    run_blocks(RELEASED[page], f"{page} of 0.2.0")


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
