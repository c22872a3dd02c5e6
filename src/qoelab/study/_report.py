"""The conclusions, tables and method text of study results."""

from functools import partial

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number
from qoelab.core.render.charts import plot_intervals
from qoelab.core.result import register_report
from qoelab.study._options import CHOICE_METHODS, Method
from qoelab.study._results import Answers, Check

_METHOD_NAMES: dict[Method, str] = {
    "acr": "absolute category rating (ACR)",
    "acr-hr": "absolute category rating with hidden reference (ACR-HR)",
    "dcr": "degradation category rating (DCR)",
    "ccr": "comparison category rating (CCR)",
    "mushra": "multiple stimuli with hidden reference and anchor (MUSHRA)",
    "pairs": "paired comparison",
    "mlds": "maximum likelihood difference scaling (MLDS)",
    "mlcm": "maximum likelihood conjoint measurement (MLCM)",
    "questionnaire": "questionnaire",
}
_MAX_PLOTTED_ITEM_COUNT = 60


@register_report(Check)
def build_check_content(check: Check) -> Content:
    """Report the size of a session, the expected precision and the prepared stimuli."""
    steps = format_count(check.trial_count, "step")
    if check.test_trial_count:
        steps += f", with {format_count(check.test_trial_count, 'test trial')},"
    conclusion = [
        f"{check.path} is ready to serve. Its method is {_METHOD_NAMES[check.method]}. A session has {steps} and takes "
        f"about {max(1, round(check.session_minutes))} min."
    ]
    headlines = [Headline("Session", f"{check.session_minutes:.1f} min", "without the time of any live task")]
    method = ["The session length assumes 3 s for a response and 5 s for a questionnaire item."]
    if check.half_width is not None:
        half_width = f"\u00b1{format_number(check.half_width, 2)}"
        if check.method in CHOICE_METHODS:
            quantity = f"the widest 95 % confidence interval will be about {half_width} units of decision noise"
            method.append(
                "The precision is that of a balanced design for a scale of typical span, and equal observers."
            )
        else:
            quantity = f"the 95 % confidence interval of a score will be about {half_width} points"
            method.append("The precision assumes that the votes on a stimulus have an SD of a fifth of the scale.")
        conclusion.append(f"With {format_count(check.subject_count, 'subject')}, {quantity}.")
        headlines.append(Headline("Expected precision", half_width))
    caption = "As they are served. The PSNR is that of the worst frame against its decoded source; empty if lossless."
    return Content(
        title=check.title,
        conclusion=conclusion,
        headlines=headlines,
        tables=[TableSpec("stimuli", "Stimuli", check.stimuli, caption)],
        method=method,
        data={
            "method": check.method,
            "subjects": check.subject_count,
            "trial_count": check.trial_count,
            "test_trial_count": check.test_trial_count,
            "session_minutes": check.session_minutes,
            "half_width": check.half_width,
        },
    )


@register_report(Answers)
def build_answers_content(answers: Answers) -> Content:
    """Report how many participants took part and were screened, and the means of the questionnaire items."""
    participants = answers.participants
    completed_count = int((participants["status"] == "completed").sum())
    excluded_count = int(participants["screening"].notna().sum())
    noun = "simulated participant" if answers.is_simulated else "participant"
    conclusion = (
        f"{format_count(len(participants), noun)} began the study, {completed_count:,} completed it, and "
        f"{excluded_count:,} failed screening. The table of answers has {format_count(len(answers.answers), 'row')}."
    )
    if answers.is_simulated:
        conclusion += " No person took part, and the answers say nothing about the stimuli."
    plots = []
    if 0 < len(answers.items) <= _MAX_PLOTTED_ITEM_COUNT:
        labels = (answers.items["item"] + ", " + answers.items["condition"]).str.removesuffix(", all").tolist()
        draw = partial(
            plot_intervals, labels=labels, table=answers.items, name="mean", axis_label="mean answer", line=1
        )
        plots.append(
            Plot("items", "Questionnaire items", draw, "With 95 % confidence intervals.", (5.2, 1 + 0.18 * len(labels)))
        )
    participant_columns = ["subject", "status", "screening", "answered", "minutes", "screen"]
    return Content(
        title=answers.title,
        conclusion=[conclusion],
        tables=[
            TableSpec("answers", "Answers", answers.answers, in_terminal=False, in_report=False),
            TableSpec(
                "participants", "Participants", participants, headings={name: name for name in participant_columns}
            ),
            TableSpec("items", "Questionnaire items", answers.items),
            TableSpec("questionnaire", "Questionnaire", answers.questionnaire, in_terminal=False, in_report=False),
            TableSpec("onsets", "Onsets", answers.onsets, in_terminal=False, in_report=False, in_json=False),
        ],
        plots=plots,
        method=[
            f"The method is {_METHOD_NAMES[answers.method]}, in a browser. Training, discarded, gold and trap trials "
            "are not among the answers."
        ],
        data={"method": answers.method, "simulated": answers.is_simulated},
    )
