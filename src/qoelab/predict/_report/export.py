"""The report of an exported model."""

from qoelab.core.content import Content, TableSpec
from qoelab.core.formatting import format_count, format_list, format_percent
from qoelab.core.result import register_report
from qoelab.predict._report.common import build_variable_data, format_variables
from qoelab.predict._results import Export


@register_report(Export)
def build_export_content(export: Export) -> Content:
    """Build the report of `export`."""
    model = export.model
    inputs = export.inputs.assign(training_values=[feature.format_range() for feature in model.features])
    headings = {"input": "input", "type": "type", "training_values": "training values"}
    caption = "Each input is a vector with one element for each row. NaN or an empty string is a missing value."
    return Content(
        title=f"ONNX model of {model.label}",
        conclusion=[
            *model.warning,
            f"Wrote {export.path}, with {format_count(len(inputs), 'input')} and the outputs "
            f"{format_list(export.outputs)}. The interval has a coverage of {format_percent(export.level)}.",
            format_variables(model.target, model.features, model.scale),
        ],
        tables=[TableSpec("inputs", "Inputs", inputs, caption, headings)],
        method=[f"The graph computes the model ({model.name}) with the operators of ONNX opset {export.opset}."],
        data={
            **build_variable_data(model.target, model.features, model.scale),
            "path": str(export.path),
            "outputs": export.outputs,
            "opset": export.opset,
            "level": export.level,
        },
    )
