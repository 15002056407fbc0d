"""What a bound takes for granted. Each assumption is a code, with at most one value."""

Assumptions = dict[str, str | int | None]

# Format 1 stores these sentences in place of their codes. Other words for readers belong outside this package.
SENTENCES = {
    "independent-draws": "The examples are independent draws from the distribution that the model will meet.",
    "format": "The built-in architectures and the message format were fixed without seeing the certified examples.",
    "built-in-data": "The image size, pixel range and classes of {} are constants.",
    "array-shape": "The arrays' shape and type were fixed without seeing the certified examples.",
    "table-layout": "The table's columns, and its file's layout, were fixed without seeing the certified rows.",
    "folder-classes": "The classes are the folders' names, taken as declared without seeing the images.",
    "dataset-classes": "The classes are those that the dataset declares.",
    "raw-data": "Nothing that was done to the data beforehand (scaling, selection, cleaning) was fitted on it.",
    "declared-classes": "The classes were declared without seeing the certified examples.",
    "prior-split": "The prior and the inputs' preparation saw only a seeded, uniform split of {} other examples.",
    "schema-split": "The schema was fitted on a seeded, uniform split of {} examples, which are left out of n.",
    **{
        code: f"The groups {named} '{{}}' are independent. One seeded row of each is certified, so the bound is for a "
        "random row of a new group, with every group weighted equally whatever its size."
        for code, named in (("group-column", "in column"), ("groups", "given by"))
    },
    "copies-dropped": "Identical examples are copies of one draw, never separate draws, and were kept once. The bound "
    "is for the distribution of the originals, without the weight that copying gave them.",
    "stated": "The author states that the rows are independent, so they were not checked for signs of dependence.",
    "repeats": "The {} certified examples with the same input and label as another are independent draws.",
    "subset": "The data is a seeded, uniform subset of {}, a size chosen without seeing it.",
    "random-labels": "Every label was replaced by an independent, uniform draw. The bound is for such labels, not real "
    "ones.",
    "permuted": "The pixels of every image were moved by one fixed permutation. The bound is for images treated so.",
    "architecture": "The model's architecture was chosen without seeing the certified examples.",
    "projector": "The projector {} was chosen without seeing the certified examples.",
    "pretrained": "The pretrained weights never saw the certified examples. They are said to come from: {}.",
    "split-weights": "The prior's weights were trained on the prior split alone.",
    "split-table": "The encoder, the codebook and the prior's own table were fitted on the prior split alone.",
}


def sentences(assumptions: Assumptions) -> tuple[str, ...]:
    shown = {code: f"{value:,}" if isinstance(value, int) else value for code, value in assumptions.items()}
    return tuple(SENTENCES.get(code, code).replace("{}", value or "") for code, value in shown.items())
