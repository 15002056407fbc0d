"""What the data options ask the reader of a certificate to take on trust."""

from collections.abc import Iterator

from pacbound.format.data.source import Source
from pacbound.settings import DataOptions


def data_assumptions(source: Source, options: DataOptions, left_out: int, repeats: int) -> Iterator[str]:
    yield from source.assumptions
    if source.kind != "builtin":
        yield "Nothing that was done to the data beforehand (scaling, selection, cleaning) was fitted on it."
    if options.classes:
        yield "The classes were declared without seeing the certified examples."
    if options.prior_fraction:
        yield f"The prior and the inputs' preparation saw only a seeded, uniform split of {left_out:,} other examples."
    elif left_out:
        yield f"The schema was fitted on a seeded, uniform split of {left_out:,} examples, which are left out of n."
    if options.group:
        named = "in column" if source.has_columns else "given by"
        yield (
            f"The groups {named} '{options.group}' are independent. One seeded row of each is certified, so the "
            "bound is for a random row of a new group, with every group weighted equally whatever its size."
        )
    if options.duplicates == "drop":
        yield (
            "Identical examples are copies of one draw, never separate draws, and were kept once. The bound is for the "
            "distribution of the originals, without the weight that copying gave them."
        )
    if options.independent:
        yield "The author states that the rows are independent, so they were not checked for signs of dependence."
    if repeats:
        yield f"The {repeats:,} certified examples with the same input and label as another are independent draws."
    if options.train_size:
        yield f"The data is a seeded, uniform subset of {options.train_size:,}, a size chosen without seeing it."
    if options.shuffle_labels:
        yield "Every label was replaced by an independent, uniform draw. The bound is for such labels, not real ones."
    if options.shuffle_pixels:
        yield "The pixels of every image were moved by one fixed permutation. The bound is for images treated so."
