"""Writing and checking the ONNX graph that takes a table's own columns."""

import numpy as np
import onnx
import pandas as pd
import torch
from torch import Tensor

from pacbound.exporting.checking import check_logits, onnx_session
from pacbound.exporting.spellings import Spellings, find_spellings
from pacbound.exporting.table_graph import FEATURES, OUTPUTS, with_raw_columns
from pacbound.exporting.writers import write_onnx
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data.new_examples import OTHER_CLASS, prepare_inputs
from pacbound.format.data.source import Form
from pacbound.format.data.tables.columns import TableSchema
from pacbound.format.models.network import Classifier
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.progress import log

_FEWEST_ROWS = 64


def write_raw_columns(classifier: Classifier, example: Tensor, certificate: Certificate, dataset: object) -> bytes:
    info = certificate.dataset
    schema = Form.of(info).read(TableSchema)
    if taken := [column for column in schema.used if column in OUTPUTS]:
        raise InputError(
            f"The graph cannot have both a column and an output called {listing(taken)}. Use --prepared, or rename "
            "the column and certify again."
        )
    spellings = find_spellings(info, schema, dataset)
    inner = onnx.load_from_string(write_onnx(classifier, example, certificate))
    model = with_raw_columns(inner, schema, spellings, [*info.classes, OTHER_CLASS] if info.classes else [])
    content = model.SerializeToString()

    columns = _made_up_columns(schema, spellings)
    expected = _prepared(info, schema, columns)
    check_logits(classifier, torch.from_numpy(expected), torch.from_numpy(onnx_session(content).run(None, columns)[0]))
    # A classifier may give some feature no weight on these rows, so the features are compared as well.
    model.graph.output.append(onnx.ValueInfoProto(name=FEATURES))
    if not np.array_equal(onnx_session(model.SerializeToString()).run([FEATURES], columns)[0], expected):
        raise InputError("The export does not give the certified features, so it was not saved. Use --prepared.")
    return content


def _made_up_columns(schema: TableSchema, spellings: dict[str, Spellings]) -> dict[str, np.ndarray]:
    """Every spelling and an unknown one; numbers that are missing, huge, at each limit, and around their range."""
    rows, generator = max([_FEWEST_ROWS, *(len(each) + 1 for each in spellings.values())]), np.random.default_rng(0)
    columns = {name: np.resize(np.array([*each, "(unknown)"], object), rows) for name, each in spellings.items()}
    for number in schema.numbers:
        scale = number.scale
        edges = [np.nan, -1e300, 1e300, 0, scale.low, scale.high]
        columns[number.column] = np.append(edges, generator.normal(scale.centre, scale.spread, rows - len(edges)))
    return {name: generator.permutation(cells) for name, cells in columns.items()}


def _prepared(info: DatasetInfo, schema: TableSchema, columns: dict[str, np.ndarray]) -> np.ndarray:
    # Columns are matched by position, since DuckDB renames those whose names differ only in case.
    frame = pd.DataFrame({f"c{at}": columns.get(name, 0) for at, name in enumerate(schema.columns)})
    headless = info.model_copy(update={"preparation": schema.model_copy(update={"header": False}).form().preparation})
    # Warnings about missing and unknown values would be about rows that the user never gave.
    disabled, log.disabled = log.disabled, True
    try:
        return prepare_inputs(headless, frame).x
    finally:
        log.disabled = disabled
