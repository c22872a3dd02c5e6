"""The joint model of the groups in `fit`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.validation import resolve_choice
from qoelab.sem import _notes
from qoelab.sem._algorithms.alignment import compute_reference_loadings
from qoelab.sem._algorithms.diagnostics import check_convergence
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.identification import is_identified
from qoelab.sem._algorithms.latent_means import MIN_SHARED_ITEM_COUNT, estimate_latent_means, find_comparable_constructs
from qoelab.sem._options import Names, SamplerOptions
from qoelab.sem._readers.questionnaire import Questionnaire


def select_shared_items(data: Questionnaire, partial: Names | None) -> BoolArray:
    """Select the indicators whose loadings and thresholds the groups share: all but those in `partial`."""
    structure = data.structure
    is_indicator = ~structure.outcome_mask
    indicators = np.array(structure.items)[is_indicator].tolist()
    names = [resolve_choice(name, indicators, "item") for name in parse_name_list(partial or ())]
    if names and data.group is None:
        raise InputError(t"{Option('partial')} applies to groups. Set {Option('group')}, or omit it.")
    shared_mask: BoolArray = is_indicator & ~np.isin(structure.items, names)
    is_lost = find_comparable_constructs(structure, is_indicator) & ~find_comparable_constructs(structure, shared_mask)
    if is_lost.any():
        raise InputError(
            t"{Option('partial')} leaves {structure.constructs[is_lost.argmax()]} fewer than {MIN_SHARED_ITEM_COUNT} "
            t"items that the groups share, so its means cannot be compared. List fewer of its items."
        )
    return shared_mask


def compare_latent_means(
    draws_by_group: Mapping[str, Draws], shared_mask: BoolArray, options: SamplerOptions, notes: list[str]
) -> pd.DataFrame | None:
    """Fit the joint model, with the signs of the groups' separate fits; None if it has no means. Append to `notes`."""
    first_draws = next(iter(draws_by_group.values()))
    structure = first_draws.structure
    has_means = bool(find_comparable_constructs(structure, shared_mask).any())
    if structure.explicit_constraints:
        location = structure.explicit_constraints[0].location
        structure = replace(structure, constraints=structure.constraints[: len(structure.mediators)])
        has_means = has_means and is_identified(structure)
        notes.append(_notes.note_constraints_not_joint(location=location, has_means=has_means))
    if not has_means:
        return None
    studies = {group: draws.study for group, draws in draws_by_group.items()}
    means = estimate_latent_means(structure, studies, shared_mask, compute_reference_loadings(first_draws), options)
    notes += check_convergence(means.convergence, "the latent means")
    return means.table
