"""The report of `Evaluation` and `Fit`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.result import register_report
from qoelab.physio._algorithms.evaluation.baselines import ModelEvaluation
from qoelab.physio._algorithms.evaluation.metrics import Estimate
from qoelab.physio._algorithms.features.config import FeatureConfig
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters
from qoelab.physio._plots import plot_confusion_matrix, plot_controls, plot_model_scores
from qoelab.physio._report.methods import (
    BEGUE_CITATION,
    CROSS_VALIDATION_METHOD,
    ENTROPY_CITATION,
    build_inputs_table,
    describe_feature_methods,
    describe_inputs,
)
from qoelab.physio._report.verdict import format_verdict
from qoelab.physio._results.evaluation import NOT_CLEARLY_WORSE, Evaluation, find_best_model

_CONTROL_TITLES = {
    "majority": "the majority class",
    "shuffled": "shuffled labels",
    "subject_only": "the subject alone",
    "stimulus_only": "the stimulus alone",
}
_MODEL_HEADINGS = {
    "factor": "factor",
    "model": "model",
    "f1": "macro-F1",
    "f1_low": "from",
    "f1_high": "to",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "shuffled": "shuffled",
    "above_chance": "above chance",
    "verdict": "verdict",
}
_CONTROL_METHOD = (
    "The controls are the majority class of the training set; the same model trained and tested on labels shuffled "
    "between trials; the majority class of the subject's other trials; and that of the training trials of the same "
    "stimulus."
)


@register_report(Evaluation)
def build_evaluation_content(result: Evaluation) -> Content:
    config = result.features.config
    models = result.models
    groups = result.group_by_factor()
    first_task = result.evaluations[0].task
    citations = [BEGUE_CITATION, ENTROPY_CITATION]
    subject_count = len(np.unique(first_task.subject_ids))
    return Content(
        title="Does the signal predict the rating?",
        conclusion=[
            *(_format_factor_conclusion(result, evaluations, models) for evaluations in groups),
            describe_inputs(result.features.inputs),
        ],
        headlines=[
            Headline("Signals", str(len(config.signals)), _describe_signals(config)),
            Headline("Trials", f"{len(first_task.y):,}", f"of {format_count(subject_count, 'subject')}"),
        ],
        tables=_build_tables(result, models),
        plots=_build_plots(groups, models),
        method=[*describe_feature_methods(config), CROSS_VALIDATION_METHOD, _CONTROL_METHOD],
        citations=citations,
        data={
            "cv": result.cv,
            "controls": result.controls,
            "findings": result.findings,
            "split": result.split,
            "signals": _describe_signals(config),
        },
    )


def _describe_signals(config: FeatureConfig) -> str:
    eeg_description = f"EEG at {format_list(config.channels, max_items=16)}"
    return format_list(eeg_description if kind == "eeg" else kind for kind in config.signals)


def _format_factor_conclusion(result: Evaluation, evaluations: Sequence[ModelEvaluation], models: pd.DataFrame) -> str:
    best = find_best_model(evaluations)
    verdict = format_verdict(best, result.split, len(result.evaluations))
    if len(evaluations) == 1:
        return verdict
    is_close = (models["factor"] == best.task.name) & (models["verdict"] == NOT_CLEARLY_WORSE)
    close_models = format_list(models.loc[is_close, "model"])
    comparison = f"Not clearly worse: {close_models}." if close_models else "Every other model is worse."
    return f"{verdict} That is the best of {len(evaluations)} models, so its score is slightly optimistic. {comparison}"


def _build_tables(result: Evaluation, models: pd.DataFrame) -> list[TableSpec]:
    groups = result.group_by_factor()
    class_sizes = pd.DataFrame(
        {"factor": task.name, "class": name, "trials": trial_count}
        for task in (evaluations[0].task for evaluations in groups)
        for name, trial_count in zip(task.classes, np.bincount(task.y), strict=True)
    )
    settings = pd.DataFrame(
        {
            "factor": evaluation.task.name,
            "model": evaluation.model_name,
            "fold": fold,
            "settings": _format_hyperparameters(hyperparameters),
        }
        for evaluation in result.evaluations
        for fold, hyperparameters in evaluation.selected_hyperparameters.items()
    )
    tables = [
        TableSpec("models", "Held-out scores", models, headings=_MODEL_HEADINGS),
        TableSpec("baselines", "Macro-F1 beside the controls", pd.concat(map(_build_control_table, groups))),
        TableSpec("classes", "Classes", class_sizes),
        TableSpec("confusion", "Confusion matrix", result.confusion, in_terminal=False),
    ]
    if len(settings):
        tables.append(TableSpec("settings", "Hyperparameters selected in each fold", settings))
    predictions = TableSpec(
        "predictions", "Held-out predictions", result.predictions, in_terminal=False, in_json=False, in_report=False
    )
    return [*tables, predictions, build_inputs_table(result.features.inputs)]


def _format_hyperparameters(hyperparameters: Hyperparameters) -> str:
    if hyperparameters.kind == "linear":
        return f"C = {1 / hyperparameters.l2:g}"
    units = "/".join(map(str, hyperparameters.units))
    if hyperparameters.kind == "trees":
        return f"at least {units} trials a leaf"
    return f"{units} units, dropout {hyperparameters.dropout:g}, L2 {hyperparameters.l2:g}"


def _build_control_table(evaluations: Sequence[ModelEvaluation]) -> pd.DataFrame:
    """Build a row for each model of one factor, followed by a row for each control."""
    rows = [(evaluation.model_name, *evaluation.scores.estimate_score("f1")) for evaluation in evaluations]
    shuffled_f1 = np.concatenate([evaluation.shuffled_f1 for evaluation in evaluations])
    if len(shuffled_f1):
        shuffled_range = Estimate(float(shuffled_f1.mean()), float(shuffled_f1.min()), float(shuffled_f1.max()))
        rows.append((_CONTROL_TITLES["shuffled"], *shuffled_range))
    rows += [(_CONTROL_TITLES[name], *scores.estimate_score("f1")) for name, scores in evaluations[0].controls.items()]
    table = pd.DataFrame(rows, columns=["guess", "f1", "ci_low", "ci_high"])
    table.insert(0, "factor", evaluations[0].task.name)
    return table


def _build_plots(groups: Sequence[Sequence[ModelEvaluation]], models: pd.DataFrame) -> list[Plot]:
    plots = []
    if len(models) > 1:
        draw_scores = partial(plot_model_scores, table=models)
        plots.append(Plot("scores", "Scores of each factor and model", draw_scores, size=(8, 3.7)))
    for number, evaluations in enumerate(groups, start=1):
        best = find_best_model(evaluations)
        plots += [
            Plot(
                key=f"controls_{number}",
                title=f"{best.task.name}: the signal beside its controls",
                draw=partial(plot_controls, table=_build_control_table(evaluations), model_count=len(evaluations)),
                caption="Macro-F1 with 95 % confidence intervals; for shuffled labels, the range of the runs.",
            ),
            Plot(
                key=f"confusion_{number}",
                title=f"{best.task.name}: confusion matrix of {best.model_name}",
                draw=partial(plot_confusion_matrix, confusions=best.scores.confusions, classes=best.task.classes),
                caption="Trial counts, and their percentage of each row.",
            ),
        ]
    return plots
