"""The results of `compress-filters` and `analyze` as sections of text and tables, for the terminal and the page."""

from collections.abc import Iterator

from pacbound.analysis import records
from pacbound.reporting.percentages import confidence, percent_up
from pacbound.reporting.shell import Block, Section, TextTable

# Each per-layer quantity: its field, its name, and which way is better.
QUANTITIES = (
    ("layer_cushion", "Layer cushion", "Higher"),
    ("minimal_interlayer_cushion", "Minimal inter-layer cushion", "Higher"),
    ("activation_contraction", "Activation contraction", "Lower"),
    ("smoothness", "Inter-layer smoothness", "Higher"),
    ("beta", "Jacobian's beta", "Lower"),
)
FIGURES = {"estimate": "Fit to random signs", "massart": "Massart", "covering": "Covering"}
_THEOREMS = (
    "Theorem 1, discretized, for each cell",
    "Theorem 2, continuous, for each cell",
    "Theorem 3, discretized",
    "Theorem 4, continuous",
)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}"


def lead(result: records.Analysis | records.Compression) -> str:
    measured = f"Measured on {result.examples:,} of the {result.n:,} training examples."
    if not (claim := result.certified):
        return f"This network has no certificate. {measured}"
    return (
        f"The certificate states an error of at most {percent_up(claim.bound)}, "
        f"with {confidence(claim.delta)} confidence. {measured}"
    )


def compression_sections(result: records.Compression) -> list[Section]:
    sections, summary = [], [("original", result.parameters, result.errors)]
    for each in result.results:
        header = ("Layer", "k", "p", "Before", "After", "Output error", "Readout error")
        rows = [
            (
                layer.name,
                *(f"{count:,}" for count in (layer.k, layer.p, layer.parameters_before, layer.parameters_after)),
                number(layer.output_error),
                number(layer.readout_error),
            )
            for layer in each.layers
        ]
        blocks: list[Block] = [TextTable(header, rows) if rows else "No layer was compressed."]
        blocks += [f"Left {name} alone: {reason}." for name, reason in each.left_alone.items()]
        sections.append(Section(f"epsilon = {each.epsilon:g}, eta = {result.eta:g}", blocks))
        summary.append((f"epsilon = {each.epsilon:g}", each.parameters, each.errors))
    totals = [
        (name, f"{count:,}", f"{errors.train:.2%}", "-" if errors.test is None else f"{errors.test:.2%}")
        for name, count, errors in summary
    ]
    header_of_totals = ("Network", "Parameters", "Train error", "Test error")
    return [*sections, Section("The whole network", [TextTable(header_of_totals, totals)])]


def layer_table(network: records.NetworkMeasures) -> TextTable:
    """The worst cases on the 1 - zeta fraction."""
    rows = [
        (f"{layer.name} ({layer.type})", *(number(getattr(layer, field).kept) for field, _, _ in QUANTITIES))
        for layer in network.layers
    ]
    return TextTable(("Layer", "Cushion", "Min. inter-layer", "Contraction", "Smoothness", "Beta"), rows)


def term_blocks(sensitivity: records.Sensitivity) -> list[Block]:
    def column(network: records.NetworkMeasures) -> Iterator[str]:
        yield from (f"{network.error:.2%}", number(network.gamma), f"{network.margin_loss:.2%}")
        for term in (network.theorem, network.corollary):
            yield from (number(term.value), "yes" if term.smooth_enough else "no")

    holds = f"Smoothness at least {3 * len(sensitivity.trained.layers)}"
    names = (
        *("Error", "Margin gamma", "Margin loss"),
        *("Theorem 6.3's term, all examples", f"{holds} on all"),
        *(f"Corollary 6.4's term, zeta = {sensitivity.trained.corollary.zeta:.3g}", f"{holds} on those"),
    )
    all_tied = sensitivity.initial.error == 1
    rows = list(zip(names, column(sensitivity.trained), column(sensitivity.initial), strict=True))
    return [
        TextTable(("Figure", "Trained", "Initial"), rows),
        "The terms leave out the theorem's constants and logarithms. They rank networks, and are not error rates.",
        *["A tie counts as an error, so a last layer that starts at zero errs on every example."] * all_tied,
    ]


def rademacher_blocks(rademacher: records.Rademacher) -> list[Block]:
    rows = [
        (f"{FIGURES[name]}, m = {part.m:,}", number(value), number(part.theorem.get(name)))
        for part in (
            [rademacher.sample] if rademacher.sample.m == rademacher.whole.m else [rademacher.sample, rademacher.whole]
        )
        for name, value in part.figures.items()
    ]
    return [
        TextTable(("Method", "Complexity", "Theorem 6.8"), rows),
        "The fit is a lower estimate for the whole subspace. Massart and covering are upper bounds for the messages "
        "no longer than this one. A value of Theorem 6.8 above 1 says nothing.",
    ]


def bottleneck_table(found: records.BottleneckDiagnostics) -> TextTable:
    size = f"m = {found.features}, L = {found.levels}, G = {found.groups}"
    if found.vectors_per_example != 1:
        size += f"; an example sends {found.vectors_per_example:g} vectors, where the theorems assume one"
    rows = [
        ("Bottleneck", size),
        ("Codes in use", f"{found.codes_used} of {found.levels}, with perplexity {found.perplexity:.1f}"),
    ]
    for name, gap in zip(_THEOREMS, found.gaps, strict=False):
        rows.append((name, f"gap {'over 1e150' if gap is None else f'{gap:.3g}'} (a diagnostic, not a certificate)"))
    for name, value in found.constants:
        rows.append((f"Constant {name}", f"{value:.4g} ({'given' if name in found.given else 'estimated or default'})"))
    for each in found.sensitivity:
        effect = f"error {each.error_discretized:.1%} discretized, {each.error_continuous:.1%} continuous"
        rows.append(
            (f"Noise of {each.noise:g} times the signal", f"{each.codes_changed:.1%} of codes change; {effect}")
        )
    return TextTable((), rows)


def analysis_sections(result: records.Analysis) -> list[Section]:
    sections = []
    if sensitivity := result.sensitivity:
        title = f"Layers, at their worst on {100 - 100 * sensitivity.trained.corollary.zeta:.4g}% of the examples"
        sections.append(Section(title, [layer_table(sensitivity.trained)]))
        sections.append(Section("Margins and the compression theorem", term_blocks(sensitivity)))
    if result.rademacher:
        sections.append(Section("Rademacher complexity", rademacher_blocks(result.rademacher)))
    if result.discrete:
        sections.append(Section("Discrete bottleneck", [bottleneck_table(result.discrete)]))
    return sections
