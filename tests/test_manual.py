"""The demos and the manual's examples run as they are written."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
DEMOS = sorted(path.name for path in (ROOT / "demos").glob("*.py") if "import figures" in path.read_text())
PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])


@pytest.mark.parametrize("demo", DEMOS)
def test_a_demo_draws_its_figure(demo, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "demos")
    monkeypatch.setattr(sys, "argv", [demo, "-o", str(tmp_path / "figure.png")])
    monkeypatch.delitem(sys.modules, "figures", raising=False)  # it reads the command line when imported
    with plt.rc_context({"backend": "agg"}):
        runpy.run_path(str(ROOT / "demos" / demo), run_name="__main__")
    plt.close("all")
    assert plt.imread(tmp_path / "figure.png").std() > 0.05


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = (ROOT / page).read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert ((ROOT / page).parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)), {"__name__": "example"})
