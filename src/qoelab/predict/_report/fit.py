"""The report of a fit."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.core.tables.roles import CONTENT, STIMULUS, find_columns_by_role, resolve_role_column
from qoelab.core.tables.scales import format_scale
from qoelab.predict._algorithms.evaluation.metrics import compute_rmse, predict_mean_baseline
from qoelab.predict._plots import evaluation
from qoelab.predict._readers.identifiers import is_personal_column
from qoelab.predict._report import citations
from qoelab.predict._report.common import build_variable_data, format_cross_validation
from qoelab.predict._report.models import MODEL_CITATIONS, MODEL_DESCRIPTIONS, build_chain_plots, build_model_plots
from qoelab.predict._results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_EFFECT_PLOT_COUNT = 24
#: The conclusion names up to this many features, whose importance is at least this fraction of the highest.
_MAX_LEADING_FEATURE_COUNT = 3
_MIN_LEADING_IMPORTANCE = 0.2
#: A remaining error must not be rounded to a reduction of 100 %.
_MAX_STATED_REDUCTION = 0.99


@register_report(Fit)
def build_fit_content(fit: Fit) -> Content:
    """Build the report of `fit`."""
    dataset = fit._dataset
    model = fit.model
    rmse_low, rmse_high = fit.rmse_interval
    return Content(
        title=f"Predicting {model.label} from {format_count(len(model.features), 'feature')}",
        conclusion=_format_conclusion(fit),
        headlines=_build_headlines(fit),
        tables=_build_tables(fit),
        plots=[*_build_error_plots(fit), *_build_model_plots(fit), *_build_effect_plots(fit)],
        method=_format_method(fit),
        citations=[*MODEL_CITATIONS[model.name], citations.CONFORMAL, citations.EFFECTS],
        data={
            "cv": asdict(fit.cv) | {"rmse_low": rmse_low, "rmse_high": rmse_high},
            "constant": {"rmse": fit.cv.constant_rmse, "beaten": fit.beats_constant},
            "model": model.name,
            **build_variable_data(model.target, model.features, model.scale),
            "group": dataset.grouping.column,
            "folds": dataset.fold_count,
            "n": model.rows,
        },
    )


def _format_conclusion(fit: Fit) -> list[str]:
    model = fit.model
    baseline = f"always predicting the mean ({format_number(fit.cv.constant_rmse)})"
    finding = (
        f"On {model.held_out}, the model predicts {model.label} with a typical error of {format_number(fit.cv.rmse)} "
        f"on a scale of {format_scale(model.scale)}"
    )
    if fit.cv.is_useless:
        advice = ["Check whether an unused column should be a feature."] if fit._dataset.excluded_columns else []
        return [f"{finding}. That is hardly better than {baseline}, so do not rely on it.", *advice]
    reduction = min(1 - fit.cv.rmse / fit.cv.constant_rmse, _MAX_STATED_REDUCTION)
    finding += f", {format_percent(reduction)} less than {baseline}."
    if not fit.beats_constant:
        finding += " With so little data, that lead could be chance."

    importance = fit.features.set_index("feature")["importance"]
    leading_features = importance.index[importance > _MIN_LEADING_IMPORTANCE * importance.max()]
    median_width = float(np.median(fit.predictions["high"] - fit.predictions["low"]))
    details = (
        f"Its 90 % intervals are typically {format_number(median_width, 2)} wide, and contained the true value in "
        f"{format_percent(fit.cv.coverage)} of the rows."
    )
    if len(leading_features):
        details = f"It relies most on {format_list(leading_features[:_MAX_LEADING_FEATURE_COUNT])}. {details}"
    return [finding, details]


def _format_method(fit: Fit) -> list[str]:
    if fit._parameter_draws is None:
        encoding = "Skewed features are put on a logarithmic scale, and a missing value is estimated from the others."
    else:
        encoding = "A missing value counts as the mean effect of its feature."
    return [
        format_cross_validation(fit._dataset),
        f"{MODEL_DESCRIPTIONS[fit.model.name]} Predictions stay on the scale {format_scale(fit.model.scale)}. "
        f"{encoding}",
        "Intervals are calibrated on inner splits, never on the rows that they are checked on. Their width depends on "
        "the predicted value, disagreement within the model, and missing or out-of-range features. The rows of one "
        "group are dependent, so the coverage is a measurement and not a guarantee.",
        "The typical error is the root mean squared error (RMSE). Importance and effect curves describe the model, not "
        "causes: features that carry the same information share their importance.",
    ]


def _build_headlines(fit: Fit) -> list[Headline]:
    cv = fit.cv
    interval = " to ".join(map(format_number, fit.rmse_interval))
    headlines = [
        Headline("Typical error (RMSE)", format_number(cv.rmse), f"95 % interval {interval}"),
        Headline("Mean baseline", format_number(cv.constant_rmse), "its RMSE, the error to beat"),
    ]
    if cv.pcc is not None:
        headlines.append(Headline("Correlation", f"{cv.pcc:.2f}", f"by rank {cv.srocc:.2f}"))
    row_count = format_count(fit.model.rows, "held-out row")
    return [*headlines, Headline("Inside the 90 % interval", format_percent(cv.coverage), f"of {row_count}")]


def _build_tables(fit: Fit) -> list[TableSpec]:
    feature_headings = {"feature": "feature", "importance": "importance", "range": "training range"}
    if fit.features["monotone"].any():
        feature_headings["monotone"] = "declared"
    exclusions = [(column, str(reason)) for column, reason in fit._dataset.excluded_columns.items()]
    fold_errors = fit.predictions.groupby("fold").agg(
        rows=("residual", "size"),
        rmse=("residual", compute_rmse),
        bias=("residual", "mean"),
        coverage=("inside", "mean"),
    )
    tables = [
        TableSpec(
            "predictions",
            "Held-out predictions",
            fit.predictions,
            "Each row, predicted by a model that had not seen it, with its 90 % interval.",
            {column: column for column in _select_public_columns(fit)},
            in_terminal=False,
            in_json=False,
        ),
        TableSpec(
            "importance",
            "Features used",
            fit.features,
            "Importance is the increase in the error when the feature is permuted.",
            feature_headings,
        ),
        TableSpec(
            "left_out",
            "Columns not used",
            pd.DataFrame(exclusions, columns=["column", "reason"]),
            "To use one, name it among the features.",
        ),
        TableSpec(
            "by_fold",
            "Error in each fold",
            fold_errors.reset_index(),
            "A positive bias means that people rated higher than predicted.",
            {"fold": "fold", "rows": "rows", "rmse": "RMSE", "bias": "bias", "coverage": "share inside interval"},
            in_terminal=False,
        ),
    ]
    if fit.posterior is not None:
        caption = "Linear inputs and sub-scores are standardized. mcse is the Monte Carlo error of the mean."
        tables.append(TableSpec("posterior", "Posterior of the network", fit.posterior, caption, in_terminal=False))
    return tables


def _select_public_columns(fit: Fit) -> list[str]:
    """Select the columns of the predictions for display. A key other than a content or a stimulus may name people."""
    table = fit._dataset.table
    clip_columns = {*find_columns_by_role(table, CONTENT), *find_columns_by_role(table, STIMULUS)}
    key_columns = filter(None, (resolve_role_column(table, STIMULUS), fit._dataset.grouping.column))
    private_columns = {name for name in key_columns if name not in clip_columns or is_personal_column(table, name)}
    return [column for column in fit.predictions.columns if column not in private_columns]


def _build_error_plots(fit: Fit) -> list[Plot]:
    rows = fit.predictions
    target = fit.model.label
    y = fit._dataset.data.y
    return [
        Plot(
            "predicted_vs_actual",
            "Predicted against actual",
            partial(evaluation.plot_predicted_vs_actual, rows=rows, target=target),
            "Each dot is a row that the model had not seen. A perfect model puts them all on the diagonal.",
        ),
        Plot(
            "residuals",
            "Residuals",
            partial(evaluation.plot_residuals, rows=rows, target=target),
            "Nine in ten dots should lie in the band, which is the mean 90 % interval.",
        ),
        Plot(
            "error",
            "The model and the mean baseline",
            partial(
                evaluation.plot_error_distribution,
                errors=rows["residual"].to_numpy(),
                baseline_errors=y - predict_mean_baseline(y, fit._dataset.fold_ids),
                target=target,
            ),
            "The share of rows predicted to within each distance. Higher is better.",
        ),
        Plot(
            "importance",
            "Feature importance",
            partial(evaluation.plot_importance, features=fit.features),
            "The increase in the error when a feature is permuted.",
        ),
    ]


def _build_model_plots(fit: Fit) -> list[Plot]:
    model = fit.model
    plots = build_model_plots(model.name, model.predictor, model.feature_names, model.label, fit.predictions)
    if fit._parameter_draws is not None:
        plots += build_chain_plots(fit._parameter_draws.filter(regex="^(b|rise|c)"))
    return plots


def _build_effect_plots(fit: Fit) -> list[Plot]:
    names = fit.features["feature"].tolist()[:_MAX_EFFECT_PLOT_COUNT]
    caption = f"The mean predicted {fit.model.label} as one feature changes and the others stay as they are."
    if len(names) < len(fit.features):
        caption += f" These are the {len(names)} most important features."

    def draw_effect(ax: Axes, name: str) -> Axes:
        # The curves are computed only if a figure is drawn.
        effects = np.concatenate([fit.effects[other]["effect"] for other in names])
        return evaluation.plot_effect_curve(
            ax, fit.effects[name], name, fit.model.label, (effects.min(), effects.max())
        )

    return [
        Plot.create_facet("effect", number, name, "Effect of each feature", partial(draw_effect, name=name), caption)
        for number, name in enumerate(names, start=1)
    ]
