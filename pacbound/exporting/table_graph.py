"""A table's preparation, and the naming of the predicted class, as ONNX nodes around a classifier's graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, compose, helper, numpy_helper

from pacbound.exporting.spellings import Spellings
from pacbound.format.data.tables.columns import Number, TableSchema
from pacbound.format.data.tables.database import NOT_A_NUMBER

OUTPUTS = ("logits", "prediction")
# Inputs share one namespace with every other value, and a column may well be called x.
_OURS, _CLASSIFIERS = "pacbound/table/", "pacbound/classifier/"
FEATURES = f"{_CLASSIFIERS}x"
_ML = "ai.onnx.ml"


class _Nodes(list[Any]):
    def add(self, operator: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any) -> str:
        """An array among the inputs becomes a constant. The result is the output's name."""
        names = [
            each if isinstance(each, str) else self.add("Constant", value=numpy_helper.from_array(each))
            for each in inputs
        ]
        output = output or f"{_OURS}{len(self)}"
        self.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def as_column(self, vector: str) -> str:
        return self.add("Unsqueeze", vector, np.array([1], np.int64))

    def as_float(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.FLOAT)


def with_raw_columns(
    classifier: ModelProto, schema: TableSchema, spellings: dict[str, Spellings], names: Sequence[str]
) -> ModelProto:
    """`classifier` maps `x` to `logits`, and `names` has a name for each logit, or is empty for a number."""
    model, nodes = compose.add_prefix(classifier, _CLASSIFIERS, rename_functions=False), _Nodes()
    graph, logits = model.graph, model.graph.output[0].type.tensor_type
    features = _numbers(nodes, schema.numbers) if schema.numbers else []
    features += [_one_hot(nodes, c.column, spellings[c.column], len(c.values)) for c in schema.categories]
    nodes.add("Concat", *features, axis=1, output=FEATURES)
    nodes.extend(graph.node)
    nodes.add("Identity", graph.output[0].name, output="logits")
    if names:
        nodes.add(
            "Gather", np.array(names, object), nodes.add("ArgMax", "logits", axis=1, keepdims=0), output="prediction"
        )
    else:
        nodes.add("Squeeze", "logits", np.array([1], np.int64), output="prediction")

    value = helper.make_tensor_value_info
    inputs = [value(number.column, TensorProto.DOUBLE, ["batch"]) for number in schema.numbers]
    inputs += [value(category.column, TensorProto.STRING, ["batch"]) for category in schema.categories]
    outputs = [
        value("logits", logits.elem_type, ["batch", logits.shape.dim[1].dim_value or None]),
        value("prediction", TensorProto.STRING if names else logits.elem_type, ["batch"]),
    ]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, outputs, graph.initializer))
    if schema.categories:
        model.opset_import.append(helper.make_opsetid(_ML, 2))
    return model


def _numbers(nodes: _Nodes, numbers: Sequence[Number]) -> list[str]:
    """The operations are those of `rescaled`, in its order, and each is correctly rounded, so the bits are equal."""
    scales = [number.scale for number in numbers]
    low, high, centre, spread = np.array([(s.low, s.high, s.centre, s.spread) for s in scales], np.float64).T
    x = nodes.add("Concat", *(nodes.as_column(number.column) for number in numbers), axis=1)
    missing = nodes.add("Or", nodes.add("IsNaN", x), nodes.add("Equal", x, np.array(NOT_A_NUMBER)))
    clipped = nodes.add("Min", nodes.add("Max", x, low), high)
    scaled = nodes.as_float(nodes.add("Div", nodes.add("Sub", clipped, centre), spread))
    features = [nodes.add("Where", missing, np.zeros((), np.float32), scaled)]
    if flagged := [at for at, number in enumerate(numbers) if number.flagged]:
        features.append(nodes.add("Gather", nodes.as_float(missing), np.array(flagged, np.int64), axis=1))
    return features


def _one_hot(nodes: _Nodes, column: str, spellings: Spellings, width: int) -> str:
    table: dict[str, Any] = {"keys_strings": list(spellings), "values_int64s": list(spellings.values())}
    place = nodes.add("LabelEncoder", column, domain=_ML, default_int64=-1, **table)
    # ONNX's own OneHot would take -1 for the last category.
    return nodes.as_float(nodes.add("Equal", nodes.as_column(place), np.arange(width, dtype=np.int64)))
