"""The documentation's examples run, its commands have the options that it gives, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main
from pacbound.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Tests download nothing, so a tiny model of the same kind stands in. Unlike the real one's, its source must be stated.
BACKBONE, TINY = "hf:facebook/dinov2-small", f"hf:{ROOT / 'tests/format1/stored/models/dinov2'}"


def offline(arguments):
    stated = ["--pretrained-on", "nothing"] if BACKBONE in arguments and arguments[0] == "compute" else []
    return [TINY if each == BACKBONE else each for each in arguments] + stated


@pytest.mark.parametrize("page", ["tutorial", "certify", "losses", "sweeps", "reference", "research"])
def test_examples_run(page, pacbound_cli):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    blocks = re.findall(r'```(python|sh)(?: title="(.*?)")?\n(.*?)```', text, re.DOTALL)
    assert blocks
    names = {}
    for language, file, code in blocks:
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                status, _, err = pacbound_cli(*offline(shlex.split(line)[1:]))
                assert status == 0, err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_options_shown(page):
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(rf"^ *pacbound ({'|'.join(commands)}) (.*--.*)", page.read_text(), re.MULTILINE):
        known = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest.partition("#")[0])) <= known, rest


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
