"""Fetching a built-in dataset's files, checked against their SHA-256."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pacbound import files
from pacbound.format.support import progress
from pacbound.format.support.errors import InputError

TIMEOUT_SECONDS = 20


class _Bar:
    """The progress bar that pooch expects."""

    def __init__(self, stage: str) -> None:
        self.stage, self.done, self.total = stage, 0, 0

    def update(self, amount: int) -> None:
        self.done += amount
        if self.done < self.total:
            progress.report(self.stage, self.done, self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        progress.report(self.stage, self.total, self.total)


def fetch(mirrors: Sequence[str], checksums: Mapping[str, str], folder: Path, by_hand: str) -> None:
    import pooch

    for name, sha256 in checksums.items():
        files.check_writable(folder / name)
        for mirror in mirrors:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(f"Downloading {name}"), timeout=TIMEOUT_SECONDS)
            try:
                pooch.Pooch(folder, mirror, {name: f"sha256:{sha256}"}).fetch(name, downloader=downloader)
                break
            except (OSError, ValueError) as error:
                if mirror == mirrors[-1]:
                    cause = type(error).__name__ if isinstance(error, OSError) else "its checksum is wrong"
                    raise InputError(f"Cannot download {mirror}{name} ({cause}). {by_hand}") from error
