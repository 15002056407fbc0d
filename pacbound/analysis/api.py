"""The Python API of the diagnostics. Like `pacbound.api`, it imports torch only when a function is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pacbound import files
from pacbound.analysis.options import AnalysisOptions, CompressionOptions, SubjectOptions

if TYPE_CHECKING:
    from pacbound.analysis.records import Analysis, Compression
    from pacbound.analysis.subject import Subject
    from pacbound.core.certificate import Certificate

StrPath = str | Path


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
    checked = CompressionOptions.of(**_given(dataset=dataset, **options))
    with _opened(certificate, checked, out) as subject:
        from pacbound.analysis.compression import compress_network

        result = compress_network(subject, checked)
    if out:
        result.save(Path(out).expanduser())
    return result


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
    checked = AnalysisOptions.of(**_given(dataset=dataset, **options))
    with _opened(certificate, checked, out) as subject:
        from pacbound.analysis.measures import analyze_network

        result = analyze_network(subject, checked)
    if out:
        result.save(Path(out).expanduser())
    return result


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def _opened(
    certificate: "StrPath | Certificate | None", options: SubjectOptions, out: StrPath | None
) -> "Iterator[Subject]":
    if out:
        beside = Path(certificate).parent.glob("prior-*.safetensors") if isinstance(certificate, str | Path) else ()
        code = options.model.rpartition(":")[0] if isinstance(options.model, str) else None
        named = (options.dataset, options.test_dataset, options.weights, options.prior_weights)
        files.check_writable(Path(out).expanduser(), certificate, code, *named, *beside)
    from pacbound.analysis.subject import open_subject
    from pacbound.core.evaluation import choose_device
    from pacbound.runs.single import isolated

    with isolated(choose_device(options.device)):
        yield open_subject(certificate, options)
