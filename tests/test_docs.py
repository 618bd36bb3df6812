import re
import tomllib
from pathlib import Path

import pytest

from cqctl.config.reader import validate
from cqctl.formulas import syntax
from docs import config_reference
from tests.tables import merged, tables

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def test_the_config_reference_is_that_of_the_schema():
    assert config_reference.PAGE.read_text() == config_reference.page(), "run `make docs`"


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/python.md", "python")), names := {})
    assert names["values"].argmin() == 50


@pytest.mark.parametrize("page", ["README.md", "docs/signals.md", "docs/safety.md"])
def test_the_config_examples_are_valid(page):
    examples = [tomllib.loads(block) for block in blocks(page, "toml")]
    assert examples
    for example in examples:
        is_whole = "loop" in example
        validate(example if is_whole else merged(tables(), example), with_driver=is_whole)


def test_every_function_is_documented():
    assert set(syntax.FUNCTIONS) <= set(re.findall(r"\w+", (ROOT / "docs/signals.md").read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
