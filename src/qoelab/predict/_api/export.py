"""Export of a trained model as ONNX."""

import os
from pathlib import Path

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, write_atomically
from qoelab.core.result import Provenance
from qoelab.core.validation import check_extra_installed, check_type
from qoelab.predict._model import Model, ModelSource, format_model_source, resolve_model
from qoelab.predict._options import DEFAULT_LEVEL, check_fraction
from qoelab.predict._results import Export


def export_onnx(model: ModelSource, path: FilePath, *, level: float = DEFAULT_LEVEL) -> Export:
    """Write a model as ONNX, with its encoding, its handling of missing values and its intervals.

    The graph has one input for each feature, a vector of doubles or of strings, and the outputs ``prediction``,
    ``low`` and ``high``, which equal those of `score`. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : Model, Fit or path
        The trained model.
    path : path
        The file to write. Its name must end in ``.onnx``.
    level : float, default 0.9
        The coverage of the intervals.

    Returns
    -------
    Export
        The names, types and training ranges of the inputs.

    Examples
    --------
    >>> from qoelab import predict
    >>> fit = predict.fit("examples/simulated_study.csv", target="mos", features="codec,vmaf", model="constant")
    >>> predict.export_onnx(fit, "model.onnx").inputs["type"].tolist()
    ['string', 'double']
    """
    check_extra_installed("onnx", "onnx", "The export")
    from qoelab.predict._storage.document import OUTPUT_NAMES, build_document, choose_opset, describe_inputs

    check_fraction(level, "level")
    check_type(path, str | os.PathLike, "path", "the name of a file")
    if Path(path).suffix.lower() != ".onnx":
        raise InputError(f"{path}: the export is an ONNX file. Give it a name that ends in .onnx.")
    trained = resolve_model(model)
    inputs = describe_inputs(trained.features)
    with write_atomically(path, trained.inputs) as temporary_path:
        document = build_document(trained, level, {**_describe_model(trained), "level": float(level), "inputs": inputs})
        temporary_path.write_bytes(document.SerializeToString())
    return Export(
        path=Path(path),
        inputs=pd.DataFrame(inputs),
        outputs=OUTPUT_NAMES,
        opset=choose_opset(trained.features),
        level=level,
        model=trained,
        origin=Provenance.from_call(
            "predict.export_onnx", format_model_source(model), trained.inputs, path=path, level=level
        ),
    )


def _describe_model(model: Model) -> dict[str, object]:
    return {"model": model.name, "target": model.target, "scale": model.scale, "rmse": model.cv.rmse}
