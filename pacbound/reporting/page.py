"""The HTML report of a sweep or of one certificate. It shows what certificates claim: `verify` checks them."""

import itertools
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from pacbound import files
from pacbound.analysis.records import Analysis, Compression
from pacbound.format.certificate import Certificate
from pacbound.format.support.errors import InputError
from pacbound.format.support.paths import StrPath, as_path
from pacbound.reporting import analysis_page, drawing, figures, grids, shell, wording
from pacbound.reporting.percentages import confidence, percent_up
from pacbound.reporting.shell import Block, Bullets, Code, Figures, Notice, Section, TextTable, Tiles
from pacbound.reporting.statements import unmet
from pacbound.reporting.summary import DATASET_AXES, FIGURES, PAGE, SUMMARY, Point, Sweep, grouped
from pacbound.reporting.units import amount, amount_up
from pacbound.stored import opened


def report(path: StrPath) -> Path:
    """Draw the page of a sweep's folder, a certificate or an analysis, with its figures as PDF, and return where it is.

    A certificate's page goes beside it, under a name that overwrites nothing but an earlier such page.
    """
    path = as_path(path)
    if path.is_dir():
        return _sweep_page(path)
    if _reads(Analysis.read, path):
        title, lead, sections = analysis_page.page(Analysis.read(path))
        return _write(path.parent, path.stem, f"{path.stem}-{FIGURES}", title, lead, sections, "analysis")
    if _reads(Compression.read, path):
        raise InputError(f"{path} comes from compress-filters, whose tables have no page. Name a certificate instead.")
    # A certificate may have been saved under the summary's name.
    summary = path.name == SUMMARY and not _reads(Certificate.read, path)
    return _sweep_page(path.parent) if summary else _certificate_page(path)


def _reads(read: Callable[[Path], object], path: Path) -> bool:
    try:
        read(path)
    except InputError:
        return False
    return True


def _certificate_page(path: Path) -> Path:
    certificate = opened(path)[0]
    sections = [
        Section("", _headline(certificate)),
        *_details(certificate, path.name, [figures.trade_off(certificate)] if certificate.dim else []),
    ]
    title = f"{(certificate.disagreement or certificate).model} on {certificate.dataset.name}"
    return _write(
        path.parent, path.stem, f"{path.stem}-{FIGURES}", title, wording.guarantee(certificate), sections, "certificate"
    )


def _sweep_page(folder: Path) -> Path:
    if not (folder / SUMMARY).exists():
        raise InputError(f"{folder} has no {SUMMARY}. Name a sweep's folder, a certificate or an analysis.")
    sweep = Sweep.read(folder / SUMMARY)
    if not sweep.done:
        raise InputError(f"No point in {folder} has finished, so there is nothing to report. Run the sweep again.")
    for point in sweep.done:
        if point != point.finished(opened(folder / point.path)[0], point.prior):
            raise InputError(f"{SUMMARY} in {folder} does not agree with {point.path}. Run the sweep again to mend it.")
    # By a fixed rule and not by the bound: the least shuffled dataset, at its largest size.
    best = min(
        sweep.bests.values(),
        key=lambda p: (p.options.shuffle_labels, p.options.shuffle_pixels, -(p.options.train_size or 2**63)),
    )
    certificate = opened(folder / best.path)[0]
    peers = grouped(sweep.done, "dataset")[best.options.dataset]
    which = f" on {grids.describe(best.options, DATASET_AXES)}" if sweep.mixed else ""
    picked = (
        f"This is the best of {len(peers)} points{which}. Picking it costs nothing more: the bound holds for all "
        "messages at once, and where several priors were tried, each message pays for naming its own."
    )
    drawn = (figures.against_dim(peers, best), figures.heat_map(peers, best), figures.trade_off(certificate, peers))
    notices = grids.edge_notices(sweep)
    if missing := len(sweep.points) - len(sweep.done):
        notices.append(f"{missing} of {len(sweep.points)} points failed or have not run. The last section lists them.")
    sections = [
        Section("", [*_headline(certificate), *map(Notice, notices)]),
        Section("Across datasets", _across_datasets(sweep)),
        Section("The sweep", [*[picked] * (len(peers) > 1), _figures(drawn)]),
        *_details(certificate, sweep.best_file(best.options.dataset), []),
        Section("All points", _all_points(sweep)),
    ]
    title = f"Generalization bounds on {certificate.dataset.name}"
    return _write(folder, Path(PAGE).stem, FIGURES, title, wording.guarantee(certificate), sections, "sweep")


def _write(folder: Path, stem: str, pdfs: str, title: str, lead: str, sections: list[Section], kind: str) -> Path:
    for suffix in files.numbers():
        page, place = folder / f"{stem}{suffix}.html", folder / f"{pdfs}{suffix}"
        ours = all(_free_for_pdf(place / f"{each.name}.pdf") for each in shell.drawings(sections))
        if ours and not place.is_file() and (not page.exists() or shell.is_page(page, kind)):
            break
    shell.write(page, title, lead, sections, kind=kind, pdfs=place.name)
    return page


def _free_for_pdf(path: Path) -> bool:
    return not path.exists() or (path.is_file() and f"/Creator ({drawing.CREATOR})".encode() in path.read_bytes())


def _figures(drawn: Sequence[drawing.Drawing | None]) -> Figures:
    return Figures([each for each in drawn if each])


def _headline(certificate: Certificate) -> list[Block]:
    tiles = [
        ("Bound", amount_up(certificate.bound, certificate.loss)),
        (wording.error_name(certificate), amount(certificate.train_error, certificate.loss)),
        *[("Message", f"{certificate.message.bits:,} bits")] * bool(certificate.dim),
        ("Examples", f"{certificate.n:,}"),
    ]
    shuffled = [name for name in ("labels", "pixels") if certificate.dataset.options.get(f"shuffle_{name}")]
    control = [Notice(f"This is a control experiment, with shuffled {' and '.join(shuffled)}.")] if shuffled else []
    return [Tiles(tiles), *control, *map(Notice, unmet(certificate)), *wording.background(certificate)]


def _details(certificate: Certificate, file: str, more: list[drawing.Drawing | None]) -> list[Section]:
    drawn = (
        [
            figures.where_the_bits_went(certificate),
            figures.codebook(certificate),
            figures.training_curve(certificate),
            *more,
        ]
        if certificate.dim
        else []
    )
    return [
        Section("The certificate", [TextTable((), wording.facts(certificate)), _figures(drawn)]),
        Section("Each class", _classes(certificate)),
        Section("What it assumes", [Bullets(certificate.assumptions)]),
        Section("Verify it", _how_to_verify(certificate, file)),
    ]


def _classes(certificate: Certificate) -> list[Block]:
    if not (each := certificate.class_bounds):
        return []
    figures_of = zip(certificate.dataset.classes, each.examples, each.errors, each.bounds, strict=False)
    rows = [(name, f"{n:,}", f"{errors:,}", percent_up(bound)) for name, n, errors, bound in figures_of]
    return [
        f"A separate statement: with {confidence(each.delta)} confidence these bounds hold together, and the "
        f"error averaged over the classes is at most {percent_up(each.balanced)}.",
        TextTable(("Class", "Examples", "Errors", "Bound"), rows),
    ]


def _how_to_verify(certificate: Certificate, file: str) -> list[Block]:
    prior, data = certificate.prior, certificate.dataset
    own = {"--dataset": data.name} if data.kind != "builtin" else {}
    if ":" in certificate.model and not certificate.model.startswith("column:"):
        own["--backbone" if certificate.disagreement else "--model"] = certificate.model.removeprefix("file:")
    if certificate.disagreement:
        own |= {"--model": certificate.disagreement.model.removeprefix("file:"), "--unlabelled": "DATA"}
    if data.options.get("tokenizer", "bytes") != "bytes":
        own["--tokenizer"] = str(data.options["tokenizer"])
    if prior and prior.projector:
        own["--projector"] = prior.projector
    if prior and prior.pretrained_on is not None and not {"classifier", "backbone", "tokenizer"} & set(prior.options):
        own["--prior-weights"] = "WEIGHTS"
    command = ["pacbound", "verify", f"./{file}" if file.startswith("-") else file, *itertools.chain(*own.items())]
    advice = "This page only shows what the certificate claims. To check it, run this in the page's folder"
    advice += f", with your own paths after {', '.join(own)}." if own else "."
    if data.kind == "builtin" and data.name != "digits":
        advice += " Add --data-dir if the dataset is not in its default place."
    if data.kind == "arrays" or own.keys() & {"--model", "--projector"}:
        advice += " Data or a model that exists only in Python goes to pacbound.verify instead."
    return [advice, Code(shlex.join(command))]


def _across_datasets(sweep: Sweep) -> list[Block]:
    if len(sweep.bests) < 2:
        return []
    axes = set(grids.varying(sweep.done)) - set(DATASET_AXES)
    rows = [
        (
            grids.describe(best.options, DATASET_AXES),
            *_numbers(best),
            grids.describe(best.options, axes),
            sweep.best_file(best.options.dataset),
        )
        for best in grids.in_order(list(sweep.bests.values()))
    ]
    return [
        "Each subset size and shuffle is a dataset of its own, with its own best and its own confidence.",
        _figures((figures.against_n(sweep.done), figures.shuffles(sweep.done))),
        TextTable(("Dataset", *_NUMBERS, "Best point", "Certificate"), rows),
    ]


def _all_points(sweep: Sweep) -> list[Block]:
    points, bests = grids.in_order(sweep.points), list(sweep.bests.values())
    name = grids.namer(points, grids.varying(points))
    rows = [(name(point) or point.name, *_numbers(point)) for point in points]
    failures = [f"{name(point) or point.name} failed: {point.error}" for point in sweep.failed]
    table = TextTable(("Point", *_NUMBERS), rows, marked={row for row, point in enumerate(points) if point in bests})
    return [table, Bullets(failures)] if failures else [table]


_NUMBERS = ("Bound", "Train error", "Bits", "Test error")


def _numbers(point: Point) -> tuple[str, ...]:
    train, test = (
        "" if error is None else amount(error, point.loss) for error in (point.train_error, point.test_error)
    )
    return grids.outcome(point), train, f"{point.bits:,}" if point.bits else "", test
