"""Passes the answers of a study to the analysis of its method."""

import pandas as pd

from qoelab import ratings, scaling
from qoelab.core.result import Result
from qoelab.core.stats.inference import compute_t_interval
from qoelab.study._algorithms.design import StudyDesign


def analyze_responses(design: StudyDesign, responses: pd.DataFrame) -> Result:
    """Compute the scores or the scale from the table of `tabulate_responses`."""
    match design.method:
        case "pairs":
            references = {stimulus.condition for stimulus in design.stimuli if stimulus.is_reference}
            return scaling.pairs(responses, reference=references.pop() if len(references) == 1 else None)
        case "mlds":
            return scaling.difference(responses)
        case "mlcm":
            return scaling.conjoint(responses)
        case _:
            return ratings.scores(responses, score="score")


def summarize_items(design: StudyDesign, questionnaire: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the mean of each scale item, by condition if it follows each trial. The subject is the sampling unit."""
    tables = []
    for question in design.questions:
        if question.type != "scale" or question.name not in questionnaire:
            continue
        key = "condition" if "condition" in questionnaire else "stimulus"
        groups = questionnaire[key] if question.when == "trial" and key in questionnaire else "all"
        values = pd.DataFrame(
            {"subject": questionnaire["subject"], "value": questionnaire[question.name].astype(float)}
        )
        subject_means = values.assign(condition=groups).dropna().groupby(["condition", "subject"])["value"].mean()
        table = subject_means.groupby("condition").agg(["mean", "sem", "count"]).reset_index()
        lower, upper = compute_t_interval(table["mean"], table.pop("sem"), table["count"] - 1)
        table["ci_low"] = lower.clip(1, len(question.labels))
        table["ci_high"] = upper.clip(1, len(question.labels))
        table.insert(0, "item", question.name)
        tables.append(table.rename(columns={"count": "subjects"}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
