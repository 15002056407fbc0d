"""Titled sections of text, tables and figures as one offline HTML file. Every string is shown as text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from pacbound import files
from pacbound.reporting.drawing import Drawing


@dataclass(frozen=True)
class TextTable:
    """Without a header, each row is a name and its value. The rows numbered in `marked` stand out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: Collection[int] = ()


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Figures:
    """Side by side where there is room."""

    drawings: Sequence[Drawing]


@dataclass(frozen=True)
class Tiles:
    """A few large numbers: each a name and its value."""

    items: Sequence[tuple[str, str]]


# A string is a paragraph.
Block = str | TextTable | Bullets | Code | Notice | Figures | Tiles


@dataclass(frozen=True)
class Section:
    """One with no blocks is left out, and one with no title has no heading."""

    title: str
    blocks: Sequence[Block]


def _with_code(text: str) -> Markup:
    """Options and commands are set as code, and a line does not break at an option's hyphens."""
    parts = re.split(r"((?<!\S)--[a-z][a-z-]*|(?<!\S)`[a-z]+`)", text)
    code = Markup('<code class="word">{}</code>')
    return Markup().join(code.format(part.strip("`")) if at % 2 else part for at, part in enumerate(parts))


def render(title: str, lead: str, sections: Sequence[Section], *, kind: str, pdfs: str | None = None) -> str:
    """`kind` says what the page is about, in a word. `pdfs` is the folder beside the page that has its figures."""
    import jinja2

    here = resources.files("pacbound.reporting")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["with_code"] = _with_code
    return environment.from_string((here / "shell.html").read_text("utf-8")).render(
        title=title,
        lead=lead,
        sections=[section for section in sections if section.blocks],
        kind=kind,
        pdfs=pdfs and quote(pdfs, errors="surrogateescape"),
        style=(here / "shell.css").read_text("utf-8"),
        type_of=lambda block: type(block).__name__,
    )


def write(path: Path, title: str, lead: str, sections: Sequence[Section], *, kind: str, pdfs: str | None) -> None:
    """Write the page, and if `pdfs` names a folder beside it, each figure as a PDF there."""
    for drawing in drawings(sections) if pdfs else ():
        files.write_bytes(path.parent / str(pdfs) / f"{drawing.name}.pdf", drawing.pdf)
    files.write_text(path, render(title, lead, sections, kind=kind, pdfs=pdfs))


def drawings(sections: Sequence[Section]) -> list[Drawing]:
    blocks = (block for section in sections for block in section.blocks)
    return [drawing for block in blocks if isinstance(block, Figures) for drawing in block.drawings]


def is_page(path: Path, kind: str) -> bool:
    """Whether `path` is a page of this kind, which may be drawn again, rather than a file of the user's."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'<meta name="generator" content="pacbound {kind}">'.encode() in file.read(512)
