"""The posterior of the defined parameters (``:=``), which are functions of standardised parameters."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.estimates import Quantities
from qoelab.sem._algorithms.parameter_table import Parameter
from qoelab.sem._algorithms.structure import compute_standard_deviations


def extract_definitions(draws: Draws) -> Quantities:
    """Evaluate each definition in each draw. A definition that is undefined in any draw is NaN in all."""
    definitions = draws.structure.definitions
    values_by_label: dict[str, FloatArray] = {}
    values = np.empty((len(draws), len(definitions)))
    for index, definition in enumerate(definitions):
        for parameter in definition.parameters:
            if parameter.label is not None and parameter.label not in values_by_label:
                values_by_label[parameter.label] = _standardise_parameter(draws, parameter)
        results = definition.formula.evaluate_draws(values_by_label)
        values[:, index] = results if np.isfinite(results).all() else np.nan
        values_by_label[definition.name] = values[:, index]
    rows = [(definition.name, definition.formula.text) for definition in definitions]
    return Quantities(pd.DataFrame(rows, columns=["name", "expression"], dtype="str"), values)


def summarize_definitions(draws: Draws) -> pd.DataFrame:
    """Tabulate the definitions. A ratio has no posterior mean, so its estimate is the median."""
    quantities = extract_definitions(draws)
    ratio_names: set[str] = set()
    for definition in draws.structure.definitions:
        if definition.formula.has_variable_divisor or not ratio_names.isdisjoint(definition.formula.labels):
            ratio_names.add(definition.name)
    table = quantities.to_table()
    return table.assign(
        std=np.where(table["name"].isin(ratio_names), np.median(quantities.draws, axis=0), table["std"])
    )


def _standardise_parameter(draws: Draws, parameter: Parameter) -> FloatArray:
    structure = draws.structure
    if parameter.fixed_value == 0:
        return np.zeros(len(draws))
    if parameter.operator == "~~":
        names = (*structure.constructs, *structure.items)
        pairs = [{names[first], names[second]} for first, second in structure.residual_pairs]
        return draws.compute_residual_correlations()[:, pairs.index({parameter.lhs, parameter.rhs})]
    cause, effect = parameter.edge
    if effect in structure.constructs:
        row, column = structure.locate_symbol(("path", effect, cause))
        return draws.standardise_effects(draws.paths)[:, row, column]
    row, column = structure.locate_symbol(("loading", effect, cause))
    if parameter.operator == "=~":
        return draws.standardise_loadings()[:, row, column]
    # A regression has the units of the paths that it is multiplied with: SDs within subject and condition.
    cause_sd = compute_standard_deviations(draws.within_covariance)[:, column]
    return draws.loadings[:, row, column] * cause_sd / draws.compute_response_sd(draws.within_covariance)[:, row]
