"""The documentation's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", ["python.md", "tutorial.md", "certify.md"])
def test_examples_run(page, pacbound_cli):
    blocks = re.findall(r'```(python|sh)(?: title="(.*?)")?\n(.*?)```', (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    names = {}
    for language, file, code in blocks:
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                status, _, err = pacbound_cli(*shlex.split(line)[1:])
                assert status == 0, err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
