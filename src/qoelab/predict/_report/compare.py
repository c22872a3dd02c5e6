"""The report of a comparison of models."""

from functools import partial

import numpy as np

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.predict._algorithms.features import format_target
from qoelab.predict._plots.evaluation import plot_rmse_differences, plot_rmse_ranking
from qoelab.predict._report import citations
from qoelab.predict._report.common import build_variable_data, format_cross_validation, format_variables
from qoelab.predict._results import Comparison

#: A smaller relative decrease of the error under a random split is not reported as an underestimate.
_MIN_REPORTED_OPTIMISM = 0.015


@register_report(Comparison)
def build_comparison_content(comparison: Comparison) -> Content:
    """Build the report of `comparison`."""
    dataset = comparison._dataset
    variables = (dataset.target_column, dataset.data.features, dataset.data.scale)
    return Content(
        title=f"Which model predicts {format_target(dataset.target_column)} best",
        conclusion=[*_format_conclusion(comparison), format_variables(*variables)],
        tables=_build_tables(comparison),
        plots=_build_plots(comparison),
        method=[
            format_cross_validation(dataset),
            "All models use the same folds and the same encoded features. The scikit-learn models select their "
            "hyperparameters inside each training set; auto is qoelab's default and selects none.",
            f"Differences are tested by a paired bootstrap over {dataset.grouping.column or 'groups of rows'}, with "
            "Student's t and Holm's correction at the 5 % level, once for the pairs with the best model and once for "
            "all other pairs.",
        ],
        citations=[citations.SCIKIT_LEARN, citations.HOLM],
        data={"best": comparison.best, **build_variable_data(*variables), "group": dataset.grouping.column},
    )


def _format_conclusion(comparison: Comparison) -> list[str]:
    models = comparison.models.set_index("model")
    baseline_rmse = format_number(models["rmse"]["constant"])
    if comparison.best == "constant":
        return [f"No model is better than always predicting the mean, whose typical error is {baseline_rmse}."]
    best = models.iloc[0]
    verdicts = []
    for verdict, statement in (("worse", "is significant"), ("not clearly worse", "could be chance")):
        if names := models.index[models["verdict"] == verdict].tolist():
            verdicts.append(f"Its lead over {format_list(names)} {statement}.")
    paragraphs = [
        f"On {comparison._dataset.held_out}, {comparison.best} has the lowest typical error: "
        f"{format_number(best['rmse'])}, against {baseline_rmse} for always predicting the mean.",
        " ".join(verdicts),
    ]
    if not np.isnan(best["random_split_rmse"]):
        optimism = 1 - best["random_split_rmse"] / best["rmse"]
        effect = "not understate that error"
        if optimism > _MIN_REPORTED_OPTIMISM:
            effect = f"understate that error by {format_percent(optimism)}"
        paragraphs.append(
            f"Splitting rows at random would {effect}: it gives {format_number(best['random_split_rmse'])}."
        )
    return paragraphs


def _build_tables(comparison: Comparison) -> list[TableSpec]:
    headings = {"model": "model", "rmse": "RMSE", "pcc": "PCC", "srocc": "SROCC", "verdict": "against the best"}
    if comparison.models["random_split_rmse"].notna().any():
        headings["random_split_rmse"] = "RMSE, random split"
    return [
        TableSpec(
            "models", "Models", comparison.models, "PCC and SROCC are the linear and the rank correlation.", headings
        ),
        TableSpec(
            "differences",
            "Differences in RMSE",
            comparison.differences,
            "Model a minus model b, with a 95 % confidence interval; p is corrected for the number of pairs.",
            in_terminal=False,
        ),
    ]


def _build_plots(comparison: Comparison) -> list[Plot]:
    differences = comparison.differences
    return [
        Plot(
            "ranking",
            "Error of each model",
            partial(plot_rmse_ranking, table=comparison.models, name_column="model"),
            "Lines are 95 % confidence intervals. An overlap does not imply a tie, as all models use the same folds.",
        ),
        Plot(
            "differences",
            "Difference from the best",
            partial(plot_rmse_differences, differences=differences[differences["b"] == comparison.best]),
            "Red differences are significant after the correction for multiple comparisons; grey ones are not.",
        ),
    ]
