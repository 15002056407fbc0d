"""The outcome of checking a certificate."""

from dataclasses import dataclass

from pacbound.format.certificate import Certificate


@dataclass(frozen=True)
class Verdict:
    """True if the certificate's claim holds, as far as it was checked."""

    certificate: Certificate
    # Each way in which the claim fails, in a sentence.
    problems: tuple[str, ...]
    # The verifier's own count, if it got that far. A check without data never does.
    errors: int | None = None

    def __bool__(self) -> bool:
        return not self.problems
