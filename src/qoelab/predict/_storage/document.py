"""The whole ONNX model: its inputs, its loop over blocks of rows, its intervals and its metadata."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto, TensorProto, helper

from qoelab._version import __version__
from qoelab.predict._algorithms.evaluation.calibration import DISAGREEMENT_OFFSET, MAX_DISAGREEMENT, Calibration
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._algorithms.fitted_model import FittedModel
from qoelab.predict._storage.graph import GraphBuilder, Tensor
from qoelab.predict._storage.inputs import build_feature_matrix
from qoelab.predict._storage.members import build_member_predictions, build_ramps
from qoelab.predict._storage.trees import ML_DOMAIN

OUTPUT_NAMES = ("prediction", "low", "high")

#: Categories need RegexFullMatch, which opset 20 added. No other operator in use differs between the two.
_NUMERIC_OPSET = 18
_CATEGORY_OPSET = 20
#: The first version whose trees have thresholds in double precision.
_ML_OPSET = 3
_ROW_AXIS = "rows"
_MAX_BLOCK_ROW_COUNT = 256
#: Imputation holds a square matrix for each row of a block, so a wide model has shorter blocks.
_MAX_BLOCK_CELL_COUNT = 2**22


def describe_inputs(features: Sequence[Feature]) -> list[dict[str, object]]:
    """Describe the input of each feature, for the metadata and the report."""
    return [
        {
            "feature": feature.name,
            "input": name,
            "type": "string" if feature.levels else "double",
            "low": None if feature.levels else feature.low,
            "high": None if feature.levels else feature.high,
            "unit": feature.unit,
            "categories": list(feature.levels),
        }
        for feature, name in zip(features, _choose_input_names(features), strict=True)
    ]


def choose_opset(features: Sequence[Feature]) -> int:
    """Choose the version of the standard operator set."""
    return _CATEGORY_OPSET if any(feature.levels for feature in features) else _NUMERIC_OPSET


def build_document(model: FittedModel, level: float, metadata: Mapping[str, object]) -> ModelProto:
    """Build the ONNX model with intervals of this `level`. Values of `metadata` other than strings become JSON."""
    input_names = _choose_input_names(model.features)
    graph = GraphBuilder(input_names)
    X, is_invalid = build_feature_matrix(model, [Tensor(graph, name) for name in input_names])
    outputs = is_invalid.select_elements(np.nan, _build_block_loop(model, level, X))
    for index, name in enumerate(OUTPUT_NAMES):
        graph.add_output(outputs.take(index, axis=1), name)

    input_declarations = [
        helper.make_tensor_value_info(name, TensorProto.STRING if feature.levels else TensorProto.DOUBLE, [_ROW_AXIS])
        for feature, name in zip(model.features, input_names, strict=True)
    ]
    output_declarations = [
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, [_ROW_AXIS]) for name in OUTPUT_NAMES
    ]
    opsets = [helper.make_opsetid("", choose_opset(model.features)), helper.make_opsetid(ML_DOMAIN, _ML_OPSET)]
    document = helper.make_model(
        helper.make_graph(graph.nodes, "qoelab", input_declarations, output_declarations, graph.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="qoelab",
        producer_version=__version__,
    )
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in metadata.items()}
    helper.set_model_props(document, texts)
    return document


def _choose_input_names(features: Sequence[Feature]) -> list[str]:
    """Name each input after its feature. Names are unique in a graph, so that of an output gets a suffix."""
    reserved_names = {"", *OUTPUT_NAMES}
    used_names = reserved_names | {feature.name for feature in features}
    names = []
    for feature in features:
        name = feature.name
        while feature.name in reserved_names and name in used_names:
            name += "_input"
        names.append(name)
    return names


def _build_block_loop(model: FittedModel, level: float, X: Tensor) -> Tensor:
    """Score `X` in blocks of equal size, which bounds the memory. Padding gives even an empty input one row."""
    graph = X.graph
    max_block_size = np.clip(
        _MAX_BLOCK_CELL_COUNT // len(model.predictor.encoder.columns) ** 2, 1, _MAX_BLOCK_ROW_COUNT
    )
    row_count = graph.add_node("Shape", X, end=1)
    nonzero_count = row_count.cast_elements().apply_operator("Max", 1)
    block_count = _divide_rounding_up(nonzero_count, graph.convert_operand(float(max_block_size)))
    block_size = _divide_rounding_up(nonzero_count, block_count)
    padding_count = (block_count * block_size - row_count.cast_elements()).cast_elements(TensorProto.INT64)

    feature_count = len(model.features)
    padding = graph.add_node("Expand", 0.0, graph.concatenate_tensors([padding_count, [feature_count]], axis=0))
    block_shape = graph.concatenate_tensors(
        [[-1], block_size.cast_elements(TensorProto.INT64), [feature_count]], axis=0
    )
    blocks = graph.concatenate_tensors([X, padding], axis=0).apply_operator("Reshape", block_shape)
    outputs = graph.add_map(blocks, lambda block: _build_scores(model, level, block))
    return graph.add_node("Slice", graph.add_node("Reshape", outputs, [-1, len(OUTPUT_NAMES)]), [0], row_count)


def _divide_rounding_up(dividend: Tensor, divisor: Tensor) -> Tensor:
    return ((dividend + divisor - 1) / divisor).cast_elements(TensorProto.INT64).cast_elements()


def _build_scores(model: FittedModel, level: float, X: Tensor) -> Tensor:
    """Build the three outputs as columns. The limits are those of `Calibration.compute_interval`."""
    calibration = model.calibration
    predictions, error_sds = _combine_members(calibration, *build_member_predictions(model.predictor, X))
    if calibration.supports_level(level):
        anchor_limits = calibration.compute_anchor_limits(level)
        offsets = build_ramps(predictions, calibration.anchors) @ np.diff(anchor_limits).T + anchor_limits[:, 0]
        limits = (predictions + error_sds * offsets.clip([-np.inf, 0], [0, np.inf])).clip(*model.scale)
    else:
        limits = predictions * 0 + model.scale
    return X.graph.concatenate_tensors([predictions, limits])


def _combine_members(calibration: Calibration, members: Tensor, input_variance: Tensor) -> tuple[Tensor, Tensor]:
    """Build the predictions and error SDs of `Calibration.combine_members`."""
    weights = calibration.weights[:, None]
    predictions = (members @ weights).clip(members.reduce_axes("ReduceMin", 1), members.reduce_axes("ReduceMax", 1))
    scaled = build_ramps(predictions, calibration.anchors[[0, -1]]) * 2 - 1
    deviations = members - predictions
    ensemble_std = ((deviations * deviations) @ weights).apply_operator("Sqrt") / calibration.rmse
    disagreement = (ensemble_std.apply_operator("Min", MAX_DISAGREEMENT) + DISAGREEMENT_OFFSET).apply_operator("Log")
    terms = members.graph.concatenate_tensors([scaled, scaled * scaled - 1 / 3, disagreement])
    log_sds = terms @ calibration.coefficients[1:, None] + calibration.coefficients[0]
    model_sds = log_sds.apply_operator("Exp") * calibration.rmse
    return predictions, (model_sds * model_sds + input_variance).apply_operator("Sqrt")
