"""The reports of a `Simulation` and of a `Power` analysis."""

import math
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list, format_percent
from qoelab.core.render.charts import plot_series
from qoelab.core.result import register_report
from qoelab.sem._algorithms.simulation import ITEM_ERROR_SD, LOADING_RANGE, PATH_RANGE
from qoelab.sem._results import Power, Simulation

_TARGET_POWER = 0.8


@register_report(Simulation)
def build_simulation_content(simulation: Simulation) -> Content:
    """Build the report of `simulation`."""
    structure = simulation.structure
    design = simulation.design
    constructs = structure.constructs
    paths = [
        {"from": constructs[cause], "to": constructs[effect]}
        for effect, cause in np.argwhere(structure.path_mask[:, : structure.latent_count])
    ]
    causes = format_list(f"{path['from']} causes {path['to']}" for path in paths) or "no construct causes another"
    definitions = [
        f"{construct} =~ {' + '.join(np.array(structure.items)[structure.loading_mask[:, index]])}"
        for index, construct in enumerate(constructs)
    ]
    return Content(
        title="A simulated questionnaire",
        conclusion=[
            f"These answers of {design.subjects} subjects in {design.conditions} conditions are simulated; no person "
            "gave them. They are the main table of this result.",
            f"In the simulation {causes}, and the conditions act on {format_list(simulation.acts_on) or 'nothing'}. "
            f"The constructs are: {'; '.join(definitions)}.",
        ],
        tables=[TableSpec("answers", "Simulated answers", simulation.answers, in_terminal=False)],
        data={"simulated": True, "paths": paths, "acts_on": simulation.acts_on},
    )


@register_report(Power)
def build_power_content(power: Power) -> Content:
    """Build the report of `power`."""
    designs = power.designs
    chart_table = designs.assign(series=designs["conditions"].astype("str") + " conditions")
    draw = partial(plot_series, table=chart_table, x="subjects", series="series", label="fraction of paths oriented")
    caption = "Fractions of the true paths; the others stay undetermined."
    max_standard_error = 0.5 / math.sqrt(power.replicates)
    return Content(
        title="How large an experiment determines the causal directions",
        conclusion=[
            f"In simulation, {_describe_smallest_design(designs, 'right')}.",
            f"If you can declare that the conditions act on {format_list(power.acts_on) or 'nothing'} only, "
            f"{_describe_smallest_design(designs, 'right_declared')}.",
        ],
        tables=[TableSpec("designs", "Simulated designs", designs, caption)],
        plots=[
            Plot("right", "From the data alone", partial(draw, value="right")),
            Plot("right_declared", "With the conditions' targets declared", partial(draw, value="right_declared")),
        ],
        method=[
            f"Each design was simulated {power.replicates} times, so a fraction has a standard error of at most "
            f"{max_standard_error:.2f}, and analysed by the default method with one short chain. The loadings are high "
            f"({LOADING_RANGE[0]} to {LOADING_RANGE[1]} against an error SD of {ITEM_ERROR_SD}) and the paths moderate "
            f"({PATH_RANGE[0]} to {PATH_RANGE[1]}); weaker ones need more subjects."
        ],
        data={"acts_on": power.acts_on, "replicates": power.replicates, "simulated": True},
    )


def _describe_smallest_design(designs: pd.DataFrame, rate_column: str) -> str:
    target = format_percent(_TARGET_POWER)
    sufficient_designs = designs[designs[rate_column] >= _TARGET_POWER]
    if sufficient_designs.empty:
        best_rate = format_percent(designs[rate_column].max())
        return f"no simulated design orients {target} of the paths; the best orients {best_rate}"
    row_counts = sufficient_designs["subjects"] * sufficient_designs["conditions"]
    smallest = sufficient_designs.iloc[int(row_counts.argmin())]
    return (
        f"{smallest['subjects']:.0f} subjects in {smallest['conditions']:.0f} conditions are the smallest design that "
        f"orients at least {target} of the paths"
    )
