"""The manual's code and the examples run."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_pages(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    exec(compile("\n".join(blocks), page, "exec"), {})


@pytest.mark.parametrize(("name", "more"), [("e_roads", []), ("internet_by_country", ["0"])])
def test_examples(data, tmp_path, monkeypatch, name, more):
    monkeypatch.setattr(sys, "argv", [name, str(data / "graphs"), str(tmp_path / "a.png"), *more])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert (tmp_path / "a.png").stat().st_size > 10_000
