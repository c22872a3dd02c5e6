"""The conclusion about one model on one factor."""

from qoelab.core.formatting import format_p_value
from qoelab.physio._algorithms.evaluation.baselines import Findings, ModelEvaluation
from qoelab.physio._options import Split

#: A confidence interval that reaches this far above chance does not rule out a useful signal.
_INCONCLUSIVE_F1_MARGIN = 0.25

#: With fewer runs on shuffled labels, the expected value is a better estimate of chance than their mean.
_MIN_SHUFFLE_COUNT = 3


def describe_test_set(split: Split) -> str:
    """Describe the trials to which the scores of `split` generalize."""
    return "people not seen in training" if split == "subject" else "new trials of the same people"


def format_verdict(evaluation: ModelEvaluation, split: Split, test_count: int) -> str:
    """State whether the signal predicts the factor, and whether it adds to the stimulus and the subject."""
    findings = evaluation.compute_findings(test_count)
    sentences = [
        f"{_format_finding(evaluation, findings)}: {_format_score(evaluation, split)}",
        *_compare_with_stimulus(evaluation, findings),
    ]
    subject_control = evaluation.controls["subject_only"]
    may_match_model = subject_control.compare_f1(evaluation.scores).ci_high > 0
    if may_match_model and subject_control.compare_with_chance().ci_low > 0:
        sentences.append(f"Knowing only who gave the rating gives {subject_control.f1:.2f}.")
    return " ".join(sentences)


def _format_finding(evaluation: ModelEvaluation, findings: Findings) -> str:
    factor = evaluation.task.name
    difference = evaluation.scores.compare_with_chance()
    if findings.above_chance:
        return f"The signal predicts {factor} better than chance"
    if difference.ci_low > 0 and evaluation.task.has_split_subject:
        return f"For {factor}, the signal is not shown to do more than recognise the person"
    if difference.ci_high < _INCONCLUSIVE_F1_MARGIN:
        return f"No signal was found for {factor}"
    return f"There is too little data to tell whether the signal predicts {factor}"


def _format_score(evaluation: ModelEvaluation, split: Split) -> str:
    f1 = evaluation.scores.estimate_score("f1")
    if len(evaluation.shuffled_f1) >= _MIN_SHUFFLE_COUNT:
        chance_f1 = float(evaluation.shuffled_f1.mean())
    else:
        chance_f1 = f1.value - evaluation.scores.compare_with_chance().value
    return (
        f"macro-F1 {f1.value:.2f} (95 % confidence interval {f1.ci_low:.2f} to {f1.ci_high:.2f}) with "
        f"{evaluation.model_name} on {describe_test_set(split)}, where chance gives {chance_f1:.2f}."
    )


def _compare_with_stimulus(evaluation: ModelEvaluation, findings: Findings) -> list[str]:
    control = evaluation.controls.get("stimulus_only")
    if control is None:
        return ["Without stimuli that people share, it is unknown whether knowing the clip would do as well."]
    comparison = "beats" if findings.beats_stimulus else "does not beat"
    sentences = [f"The signal {comparison} knowing the stimulus, which alone gives {control.f1:.2f}."]
    if not findings.above_chance:
        return sentences
    if findings.p_adds is None:
        return [*sentences, "These trials cannot show whether it follows the viewer's opinion or only the clip."]
    addition = "adds something" if findings.adds_to_stimulus else "is not shown to add anything"
    return [*sentences, f"Among viewers of the same stimulus, it {addition} ({format_p_value(findings.p_adds)})."]
