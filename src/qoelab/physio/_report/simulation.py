"""The report of `Simulation`."""

from qoelab.core.content import Content, TableSpec
from qoelab.core.formatting import format_count
from qoelab.core.result import register_report
from qoelab.physio._results.simulation import Simulation


@register_report(Simulation)
def build_simulation_content(simulation: Simulation) -> Content:
    options = simulation.options
    affected_features = {
        "level": f"the {options.band} band at {options.electrode}",
        "order": f"the time of a {options.band} burst at {options.electrode}",
        "heart": "the heart rate",
        "breathing": "the breathing rate",
        "none": "nothing",
    }
    conclusion = (
        f"Simulated {format_count(len(simulation.table), 'trial')} of {format_count(options.subjects, 'subject')}, "
        f"listed in {simulation.trials}; no person was recorded. The rating 'quality' affects "
        f"{affected_features[options.effect]}, and 'interest' affects nothing."
    )
    return Content(
        title="Simulated recordings",
        conclusion=[conclusion],
        tables=[TableSpec("trials", "Trials", simulation.table, in_terminal=False)],
        data={"path": str(simulation.trials)},
    )
