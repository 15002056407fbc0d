import re
import shlex
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import pacbound
from pacbound.format.support.errors import InputError
from pacbound.reporting import drawing, grids, shell, wording
from pacbound.reporting.page import report
from pacbound.reporting.percentages import percent_up
from pacbound.reporting.summary import Coordinates, Point, Sweep
from pacbound.sweeps.sweep import sweep

MARKUP = "<script>$\\frac$ & 'x'"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src")) and value[0] != "#"]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_sweeps_page_has_every_figure_and_needs_no_network(bars, tmp_path):
    grid = {"dim": [8, 16], "train_size": [100, None], "shuffle_pixels": [False, True]}
    found = sweep("linear", bars(n=200), out=tmp_path, levels=3, effort="quick", quant_epochs=0, **grid)
    page = Page((tmp_path / "report.html").read_text())
    names = {"bound-against-n", "shuffles", "bound-against-d", "heat-map", "bits-against-error", "bits", "codebook"}
    names |= {"training"}
    assert set(page.links) == {f"figures/{name}.pdf" for name in names}
    assert page.tags.count("svg") == len(names)
    assert all((tmp_path / link).read_bytes().startswith(b"%PDF") for link in page.links)
    best = pacbound.Certificate.read(tmp_path / found.bests["full"].certificate)
    assert {wording.guarantee(best), *best.assumptions} <= set(page.texts)
    assert "pacbound verify best-full.json --dataset" in "".join(page.texts)


def test_a_certificates_page_shows_text_as_text_and_overwrites_nothing(pacbound_cli, tmp_path):
    generator = np.random.default_rng(0)
    y = (generator.random(300) < 0.2).astype(int)
    data, name = tmp_path / "a b;$(c)<i>.npz", "-it's.json"
    np.savez(data, x=(generator.normal(size=(300, 4)) + y[:, None]).astype(np.float32), y=np.array(["a", MARKUP])[y])
    certified = pacbound.compute("linear", data, classes=["a", MARKUP], effort="quick", out=tmp_path / name)
    (tmp_path / "-it's.html").write_text("mine")
    (tmp_path / "-it's-figures-2").mkdir()
    (tmp_path / "-it's-figures-2" / "bits.pdf").write_text("mine")

    assert report(tmp_path / name) == tmp_path / "-it's-3.html"
    assert pacbound_cli("report", f"./{name}") == (0, "Wrote -it's-3.html.\n", "")
    assert (tmp_path / "-it's.html").read_text() == (tmp_path / "-it's-figures-2" / "bits.pdf").read_text() == "mine"
    page = Page((tmp_path / "-it's-3.html").read_text())
    assert not {"script", "i"} & set(page.tags)
    assert {MARKUP, percent_up(certified.class_bounds.bounds[1])} <= set(page.texts)
    (command,) = re.findall(r"^pacbound verify.*", "".join(page.texts), re.MULTILINE)
    assert pacbound_cli(*shlex.split(command)[1:])[0] == 0


def test_a_figure_shows_markup_and_formulas_as_text():
    drawn = drawing.draw("x", MARKUP, MARKUP, lambda axes: axes.set_xlabel(MARKUP))
    page = Page(shell.render("t", "l", [shell.Section("s", [shell.Figures([drawn])])], kind="test"))
    assert page.texts.count(MARKUP) == 3
    assert "script" not in page.tags


@pytest.mark.parametrize(
    ("content", "words"), [(None, "Name a sweep's folder"), ("[", "once it is deleted"), ("{}", "No point")]
)
def test_a_folder_with_nothing_to_report_is_refused(tmp_path, content, words):
    if content:
        (tmp_path / "sweep.json").write_text(content)
    with pytest.raises(InputError, match=words):
        report(tmp_path)


def done(bound, prior=0, **options):
    name = re.sub(r"\W", "", f"p{options}{prior}")
    return Point(name=name, options=Coordinates(**options), status="done", bound=bound, dim=0, levels=0, prior=prior)


@pytest.mark.parametrize(
    ("best", "edges"),
    [((20, 3), None), ((30, 3), "--dim 30 is the largest"), ((10, 3), "--dim 10 is the smallest"), ((20, 2), None)],
)
def test_an_edge_is_noticed_only_where_the_grid_can_grow(best, edges):
    points = [done(0.1 if (d, n) == best else 0.2, dim=d, levels=n) for d in (10, 20, 30) for n in (2, 3, 5)]
    expected = [f"The best lies on the grid's edge: {edges} tried. Try a wider grid."] if edges else []
    assert grids.edge_notices(Sweep(points=points)) == expected


def test_an_axis_on_which_the_bound_is_flat_has_no_edge():
    assert grids.edge_notices(Sweep(points=[done(0.1, dim=10, levels=n) for n in (5, 7)])) == []


def test_every_point_has_a_cell_of_its_own():
    quantizers = [{"quantizer": "kmeans", "levels": 3}, {"quantizer": "uniform", "levels": 3}, {"quantizer": "lattice"}]
    points = [done(0.1, prior, dim=d, **each) for d in (100, 20) for prior in (0, 1) for each in quantizers]
    grid = grids.grid(points)
    assert grid.columns == ["kmeans, L = 3", "lattice", "uniform, L = 3"]
    assert list(grid.rows) == ["d = 20, prior 0", "d = 20, prior 1", "d = 100, prior 0", "d = 100, prior 1"]
    assert sum(map(len, grid.rows.values())) == len(points)


def test_a_spreadsheet_runs_no_formula():
    point = Point(name="p", options=Coordinates(model="=a.py:b"), status="failed", error="@cause")
    assert {"'=a.py:b", "'@cause"} <= set(Sweep(points=[point]).to_csv().splitlines()[1].split(","))


def test_options_are_set_as_code_and_the_rest_stays_text():
    text = shell.render("", "", [shell.Section("", [f"Give --data-dir or `certify` to {MARKUP}--x"])], kind="")
    page = Page(text.partition("<body>")[2])
    assert page.tags.count("code") == 2 and "script" not in page.tags
    assert f"Give --data-dir or certify to {MARKUP}--x" in "".join(page.texts)


def test_an_unmet_requirement_comes_first_and_claims_no_rate(tmp_path):
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=300)
    frame = pd.DataFrame({"label": y, "score": (0.2 * y + 0.8 * generator.random(300)).round(4)})
    asked = {"positive": 1, "require": "recall>=0.999,precision>=0.99", "fresh": True}
    pacbound.certify(None, frame, score="score", out=tmp_path / "r.json", **asked)
    text = report(tmp_path / "r.json").read_text()
    assert text.partition("</dl>")[2].lstrip().startswith('<p class="notice">Not certified: recall')
    assert "not certified; seen" in text and "at least 0.00%" not in text
