"""Comparison of models on the same folds."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.stats.inference import compute_pearson, compute_spearman
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.core.tables.join import open_joined
from qoelab.core.tables.read import TableSource
from qoelab.predict import _notes
from qoelab.predict._algorithms.evaluation.cross_validation import CrossValidationJob, cross_validate
from qoelab.predict._algorithms.evaluation.metrics import RmseBootstrap, compute_rmse
from qoelab.predict._algorithms.learners.catalog import STANDARD_MODELS, ModelSpec, resolve_models
from qoelab.predict._algorithms.training_data import TrainingData
from qoelab.predict._options import DEFAULT_MODEL, DEFAULT_SEED, DatasetOptions, Directions, Names, SubScoreInputs
from qoelab.predict._readers.dataset import Dataset, read_dataset
from qoelab.predict._results import Comparison


def compare(
    table: TableSource,
    *,
    target: str,
    models: Names | None = None,
    features: Names | None = None,
    group: str | None = None,
    content: str | None = None,
    subject: str | None = None,
    folds: str | int | None = None,
    hidden: int | str | None = None,
    sub_scores: SubScoreInputs | None = None,
    monotone: Directions | None = None,
    categorical: Names | None = None,
    scale: tuple[float, float] | None = None,
    join: TableSource | None = None,
    on: Names | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Comparison:
    """Cross-validate several models on the same folds, and test the differences between their errors.

    Parameters
    ----------
    table, target, features, group, content, subject, folds, hidden, sub_scores, monotone, categorical, scale
        As in `fit`.
    models : list of str, optional
        Names that `fit` accepts; by default all but the published forms. The mean baseline is always included.
    join, on, seed, jobs : optional
        As in `fit`.

    Returns
    -------
    Comparison
        The models in order of their RMSE, and the difference within each pair.

    Examples
    --------
    >>> from qoelab import predict
    >>> comparison = predict.compare(predict.simulate(contents=8), target="mos", models="bayes-net", features="vmaf")
    >>> comparison.models["model"].tolist()
    ['bayes-net', 'constant']
    """
    options = DatasetOptions(
        target=target,
        features=features,
        group=group,
        content=content,
        subject=subject,
        folds=folds,
        monotone=monotone,
        categorical=categorical,
        scale=scale,
        sub_scores=sub_scores,
        seed=seed,
    )
    names = STANDARD_MODELS if models is None else parse_name_list(models)
    specs = resolve_models([*names, "constant"], hidden, has_sub_scores=bool(sub_scores))
    if len(specs) < 2:
        choices = format_list(STANDARD_MODELS, max_items=len(STANDARD_MODELS))
        raise InputError(t"{Option('models')} needs a model other than constant. The models are {choices}.")
    dataset = read_dataset(open_joined(table, join, on), options)
    data = dataset.data
    notes = list(dataset.notes)
    if monotone and (unconstrained := [spec.name for spec in specs if not spec.supports_monotone]):
        notes.append(_notes.note_monotone_ignored(models=unconstrained))

    predictions = _predict_out_of_fold(specs, data, dataset.fold_ids, seed, jobs, "Comparing")
    bootstrap = RmseBootstrap({name: data.y - values for name, values in predictions.items()}, data.group_ids, seed)
    ranked_names = sorted(predictions, key=bootstrap.rmse.__getitem__)
    differences = _compare_ranked_models(bootstrap, ranked_names)
    leaders = [spec for spec in specs if spec.name in (ranked_names[0], DEFAULT_MODEL)]
    ranking = _tabulate_models(ranked_names, predictions, data.y, bootstrap)
    ranking["random_split_rmse"] = (
        ranking["model"].map(_evaluate_random_split(leaders, dataset, seed, jobs)).astype(float)
    )
    is_worse = differences["real"].iloc[: len(ranked_names) - 1]
    ranking["verdict"] = ["best", *np.where(is_worse, "worse", "not clearly worse")]
    origin = Provenance.from_call(
        "predict.compare",
        dataset.table.source,
        dataset.table.paths,
        models=models,
        hidden=hidden,
        join=join,
        on=on,
        **vars(options),
    )
    return Comparison(
        best=ranked_names[0],
        models=ranking,
        differences=differences,
        _dataset=dataset,
        notes=tuple(notes),
        origin=origin,
    )


def _predict_out_of_fold(
    specs: Sequence[ModelSpec], data: TrainingData, fold_ids: IntArray, seed: int, jobs: int | None, label: str
) -> dict[str, FloatArray]:
    batch = [CrossValidationJob(spec, data, fold_ids, is_nested=spec.is_ensemble, is_final=False) for spec in specs]
    results = cross_validate(batch, seed=seed, jobs=jobs, label=label)
    return {spec.name: result.predictions for spec, result in zip(specs, results, strict=True)}


def _evaluate_random_split(
    specs: Sequence[ModelSpec], dataset: Dataset, seed: int, jobs: int | None
) -> dict[str, float]:
    """Compute each model's RMSE with folds that ignore the groups; empty if the folds already do."""
    if dataset.grouping.kind == "none" and dataset.fold_column is None:
        return {}
    data = replace(dataset.data, group_ids=np.arange(len(dataset.data.y)))
    fold_ids = assign_group_folds(data.group_ids, dataset.fold_count, np.random.default_rng(seed))
    predictions = _predict_out_of_fold(specs, data, fold_ids, seed, jobs, "Random split")
    return {name: compute_rmse(data.y - values) for name, values in predictions.items()}


def _compare_ranked_models(bootstrap: RmseBootstrap, ranked_names: Sequence[str]) -> pd.DataFrame:
    """Test the pairs that include the best model as one family, and all other pairs as a second."""
    best, *others = ranked_names
    pairs_with_best = [(name, best) for name in others]
    other_pairs = [(worse, better) for better, worse in itertools.combinations(others, 2)]
    families = [bootstrap.compare_pairs(pairs) for pairs in (pairs_with_best, other_pairs) if pairs]
    return pd.concat(families, ignore_index=True)


def _tabulate_models(
    names: Sequence[str], predictions: Mapping[str, FloatArray], y: FloatArray, bootstrap: RmseBootstrap
) -> pd.DataFrame:
    records = []
    for name in names:
        lower, upper = bootstrap.compute_interval(name)
        # The baseline varies only between folds, so its correlation with the target is an artifact.
        has_correlation = name != "constant"
        records.append(
            {
                "model": name,
                "rmse": bootstrap.rmse[name],
                "rmse_low": lower,
                "rmse_high": upper,
                "mae": np.abs(y - predictions[name]).mean(),
                "pcc": compute_pearson(predictions[name], y) if has_correlation else None,
                "srocc": compute_spearman(predictions[name], y) if has_correlation else None,
            }
        )
    return pd.DataFrame(records).astype({"pcc": float, "srocc": float})
