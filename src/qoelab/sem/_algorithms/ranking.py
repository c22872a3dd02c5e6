"""Ranking of models that were fitted to the same rows, by the leave-one-out criterion (LOO)."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.sem._algorithms.criteria import Assessment
from qoelab.sem._algorithms.equivalence import compute_equivalence_key
from qoelab.sem._algorithms.structure import Structure

#: A model is worse if its LOO exceeds the best by both of these. Standard errors are unreliable for small differences.
MIN_LOO_DIFFERENCE = 4
MIN_STANDARD_ERROR_COUNT = 2


def find_equivalence_classes(structures: Mapping[str, Structure]) -> list[list[str]]:
    """Partition the names of `structures` into Markov equivalence classes."""
    names_by_key: dict[Hashable, list[str]] = {}
    for name, structure in structures.items():
        names_by_key.setdefault(compute_equivalence_key(structure), []).append(name)
    return list(names_by_key.values())


def rank_models(
    assessments: Mapping[str, Assessment], equivalence_classes: Sequence[Sequence[str]], cluster_ids: IntArray
) -> pd.DataFrame:
    """Tabulate the models from best to worst. The standard errors treat the rows of a cluster as one observation."""
    rows = [{"model": name, **asdict(assessment.criteria)} for name, assessment in assessments.items()]
    ranking = pd.DataFrame(rows).sort_values("loo", kind="stable", ignore_index=True)
    names = ranking["model"].tolist()
    best_loo = assessments[names[0]].pointwise_loo
    differences = np.array([np.bincount(cluster_ids, assessments[name].pointwise_loo - best_loo) for name in names])
    ranking["difference"] = differences.sum(axis=1)
    ranking["se"] = differences.std(axis=1, ddof=1) * np.sqrt(differences.shape[1])

    classes_by_name = {name: members for members in equivalence_classes for name in members}
    is_best = ranking.index == 0
    is_equivalent = ranking["model"].isin(classes_by_name[names[0]])
    is_worse = ranking["difference"] > np.maximum(MIN_STANDARD_ERROR_COUNT * ranking["se"], MIN_LOO_DIFFERENCE)
    ranking["verdict"] = np.select(
        [is_best, is_equivalent, is_worse], ["best", "equivalent", "worse"], "not clearly worse"
    )
    ranking["equivalent_to"] = [", ".join(other for other in classes_by_name[name] if other != name) for name in names]
    return ranking
