"""The Python API of the diagnostics. Like `pacbound.api`, it imports torch only when a function is called."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pacbound.analysis.options import AnalysisOptions, CompressionOptions, SubjectOptions
from pacbound.files import check_writable, write_text
from pacbound.format.support.paths import StrPath, as_path

if TYPE_CHECKING:
    from pacbound.analysis.records import Analysis, Compression
    from pacbound.analysis.subject import Subject
    from pacbound.format.certificate import Certificate


def compress_filters(
    certificate: "StrPath | Certificate | None" = None,
    dataset: Any = None,
    *,
    out: StrPath | None = None,
    **options: Any,
) -> "Compression":
    """Apply Algorithm 8 to a trained network's convolutions, and measure what that costs for each `epsilon`.

    The network is a certificate's, or `model` with `weights`, or a trained `torch.nn.Module` given as `model`, which
    is not changed. `options` are those of the command line, with underscores.
    """
    checked = CompressionOptions.of(dataset=dataset, **options)
    from pacbound.analysis.compression import compress_network

    return _measured(compress_network, certificate, checked, out)


def analyze(
    certificate: "StrPath | Certificate | None" = None,
    dataset: Any = None,
    *,
    out: StrPath | None = None,
    **options: Any,
) -> "Analysis":
    """Measure why a network compresses: its cushions and smoothness, and its class's Rademacher complexity.

    The network is named as for `compress_filters`. The figures are diagnostics, and certify nothing.
    """
    checked = AnalysisOptions.of(dataset=dataset, **options)
    from pacbound.analysis.measures import analyze_network

    return _measured(analyze_network, certificate, checked, out)


def _measured[Given: SubjectOptions, Result: (Analysis, Compression)](
    measure: "Callable[[Subject, Given], Result]",
    certificate: "StrPath | Certificate | None",
    options: Given,
    out: StrPath | None,
) -> Result:
    from pacbound.analysis.subject import open_subject
    from pacbound.format.evaluation import choose_device
    from pacbound.training.runtime.isolation import isolated

    if out:
        check_writable(as_path(out), certificate, *dict(options).values())
    with isolated(choose_device(options.device)):
        result = measure(open_subject(certificate, options), options)
    if out:
        write_text(as_path(out), result.to_json())
    return result
