"""The reports of designs, simulated experiments and bias studies."""

from dataclasses import asdict
from functools import partial

import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number
from qoelab.core.result import register_report
from qoelab.scaling._options import STIMULI_PER_TRIAL
from qoelab.scaling._plots import plot_recovery
from qoelab.scaling._report import citations
from qoelab.scaling._report.common import MAX_FACET_COUNT
from qoelab.scaling._results import BiasStudy, Design, Simulation


@register_report(Design)
def build_design_content(design: Design) -> Content:
    """Report the size of a design and its expected precision."""
    trials_per_subject = format_count(len(design.trials) // design.subjects, "trial")
    spans = " and ".join(format_number(span) for span in design.spans.values())
    repeats = format_count(design.repeats, "repeat" if design.is_complete or design.repeats > 1 else "partial repeat")
    if not design.is_complete and design.repeats > 1:
        repeats += ", the last of them partial,"
    conclusion = [
        f"{trials_per_subject} in {repeats} for "
        f"{format_count(design.subjects, 'subject')}. If the scale rises evenly to {spans} units of noise, the widest "
        f"95 % confidence interval will be about \u00b1{format_number(design.half_width, 2)}. Halving that takes four "
        "times the trials."
    ]
    if design.precision is not None:
        conclusion.append(
            f"A precision of \u00b1{format_number(design.precision)} takes {design.trials_needed:,} trials in all."
        )
    if design.subjects > 1:
        conclusion.append("Differences between subjects will widen the group's intervals beyond that.")
    outcome = "second interval seems the larger" if STIMULI_PER_TRIAL[design.kind] > 2 else "first is chosen"
    conclusion.append(f"Record 1 where the {outcome}, and otherwise 0.")
    return Content(
        title="A conjoint design" if design.kind == "conjoint" else f"A design of {design.kind}",
        conclusion=conclusion,
        headlines=[Headline("Trials", f"{len(design.trials):,}")],
        tables=[TableSpec("trials", "Trials", design.trials, in_terminal=False)],
        method=["The precision comes from the expected information of the probit model."],
        data={
            "kind": design.kind,
            "repeats": design.repeats,
            "half_width": design.half_width,
            "trials_needed": design.trials_needed,
        },
    )


@register_report(Simulation)
def build_simulation_content(simulation: Simulation) -> Content:
    """Report the simulated trials and the observer that produced them."""
    observer = simulation.observer
    formula = (
        f"a^{format_number(observer.exponent_a)} + {format_number(observer.weight)} "
        f"b^{format_number(observer.exponent_b)}"
    )
    return Content(
        title="A simulated conjoint experiment",
        conclusion=[
            f"{len(simulation.trials):,} simulated trials of an observer who perceives {formula}. No person took part."
        ],
        tables=[
            TableSpec("trials", "Simulated trials", simulation.trials, in_terminal=False),
            TableSpec("truth", "Truth", simulation.truth),
        ],
        data={"observer": asdict(observer)},
    )


@register_report(BiasStudy)
def build_bias_study_content(study: BiasStudy) -> Content:
    """Report the largest bias, and the recovered scales of each setting."""
    settings = study.settings
    worst = settings.iloc[int(settings["largest_bias"].abs().argmax())]
    worst_setting = f" ({_format_setting(study, worst)})" if study.varied_parameters else ""
    conclusion = (
        f"In {format_count(len(settings), 'setting')} of {study.experiments:,} simulated experiments, the largest bias "
        f"is {worst['largest_bias']:+.3f} on a scale of 0 to 1{worst_setting}. There the estimates of one experiment "
        f"have an SD of {worst['mean_sd']:.3f}."
    )
    caption = "Lines are the truth; points and bars are the mean and SD of the estimates."
    plots = []
    for _, setting in settings.head(MAX_FACET_COUNT).iterrows():
        levels = study.levels[study.levels["setting"] == setting["setting"]]
        draw = partial(plot_recovery, levels=levels, title=_format_setting(study, setting))
        plots.append(Plot.create_facet("recovery", setting["setting"], "", "Recovered scales", draw, caption))
    columns = ["setting", *study.varied_parameters, "trials", "largest_bias", "mean_sd", "gain", "separated"]
    return Content(
        title="Bias of conjoint measurement, in simulation",
        conclusion=[conclusion],
        tables=[
            TableSpec("settings", "Settings", settings, headings={name: name.replace("_", " ") for name in columns}),
            TableSpec("levels", "Levels", study.levels, in_terminal=len(settings) == 1),
        ],
        plots=plots,
        method=["The additive probit model; separated experiments get bias-reduced values."],
        citations=[citations.MLCM],
    )


def _format_setting(study: BiasStudy, setting: pd.Series) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {setting[name]}" for name in study.varied_parameters)
