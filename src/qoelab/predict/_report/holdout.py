"""The report of a holdout evaluation."""

from functools import partial

import numpy as np

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list, format_number, format_percent
from qoelab.core.render.charts import plot_series
from qoelab.core.result import register_report
from qoelab.predict._algorithms.features import format_target
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._report.common import build_variable_data, format_variables
from qoelab.predict._report.models import MODEL_CITATIONS, build_model_plots
from qoelab.predict._report.posterior import build_posterior_plots, build_posterior_table
from qoelab.predict._results import Holdout

_METRIC_LABELS = {"rmse": "RMSE", "mae": "MAE", "mse": "MSE", "accuracy": "Accuracy"}


@register_report(Holdout)
def build_holdout_content(holdout: Holdout) -> Content:
    """Build the report of `holdout`."""
    dataset = holdout._dataset
    variables = (dataset.target_column, dataset.data.features, dataset.data.scale)
    tables = [TableSpec("errors", "Errors", holdout.errors, decimal_places={"pcc": 3, "srocc": 3})]
    if holdout._posterior is not None:
        tables.append(build_posterior_table(holdout._posterior.draws))
    model_citations = (citation for example in holdout._examples for citation in MODEL_CITATIONS[example.name])
    return Content(
        title="Models on a held-out share",
        conclusion=[*_format_conclusion(holdout), format_variables(*variables)],
        tables=tables,
        plots=[*_build_metric_plots(holdout), *_build_example_plots(holdout)],
        method=[
            "The constant baseline is the training median. MPE is the mean error in per cent of the actual value, and "
            "accuracy is 100 minus the mean absolute percentage error. An outlier has an error above twice the RMSE."
        ],
        citations=list(dict.fromkeys(model_citations)),
        data={**build_variable_data(*variables), "group": dataset.grouping.column},
    )


def _format_conclusion(holdout: Holdout) -> list[str]:
    dataset = holdout._dataset
    errors = holdout.errors[holdout.errors["share"] == holdout.errors["share"].min()].set_index("model")
    test_share = format_percent(errors["test_rows"].iloc[0] / len(dataset.table))
    is_random = dataset.grouping.kind in ("none", "equal_rows")
    split = "random rows" if is_random else f"{dataset.grouping.column or 'feature values'} it has not seen"
    results = format_list(f"{format_number(rmse)} for {name}" for name, rmse in errors["rmse"].sort_values().items())
    paragraphs = [f"With {test_share} held out ({split}), the RMSE is {results}."]
    baseline_accuracy = errors["accuracy"]["constant"]
    if not np.isnan(baseline_accuracy):
        paragraphs.append(
            f"The best 'accuracy' is {errors['accuracy'].max():.1f} %. Always predicting the median scores "
            f"{baseline_accuracy:.1f} %, so that figure mostly shows how concentrated the ratings are."
        )
    return paragraphs


def _build_metric_plots(holdout: Holdout) -> list[Plot]:
    return [
        Plot(
            metric,
            f"{label} against the test share",
            partial(plot_series, table=holdout.errors, x="share", series="model", value=metric, label=label),
        )
        for metric, label in _METRIC_LABELS.items()
        if holdout.errors[metric].count()
    ]


def _build_example_plots(holdout: Holdout) -> list[Plot]:
    feature_names = [feature.name for feature in holdout._dataset.data.features]
    target = format_target(holdout._dataset.target_column)
    plots = []
    posterior = holdout._posterior
    for example in holdout._examples:
        plots += build_model_plots(example.name, example.predictor, feature_names, target, example.rows)
        if posterior is not None and isinstance(example.predictor.members[0], BayesNetwork):
            plots += build_posterior_plots(posterior.rows, posterior.draws, target)
            posterior = None  # it belongs to the first Bayesian network only
    return plots
