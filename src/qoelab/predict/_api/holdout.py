"""The papers' evaluation: a share of the table is held out once, and each model is trained on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.formatting import format_count
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.join import open_joined
from qoelab.core.tables.read import TableSource
from qoelab.core.validation import check_integer_range
from qoelab.predict._algorithms.evaluation.grouping import count_groups
from qoelab.predict._algorithms.evaluation.metrics import compute_holdout_metrics
from qoelab.predict._algorithms.fitted_model import TrainingSubsample
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._algorithms.learners.catalog import ModelSpec, check_monotone_support, resolve_models
from qoelab.predict._algorithms.learners.predictor import Predictor
from qoelab.predict._algorithms.posterior import DISPLAYED_ROW_COUNT, PredictiveSampler
from qoelab.predict._algorithms.training_data import TrainingData
from qoelab.predict._options import (
    DEFAULT_HOLDOUT_MODELS,
    DEFAULT_REPEATS,
    DEFAULT_SEED,
    DEFAULT_SHARES,
    DatasetOptions,
    Directions,
    Names,
    SubScoreInputs,
)
from qoelab.predict._readers.dataset import MIN_ROW_COUNT, Dataset, read_dataset
from qoelab.predict._results import Holdout, HoldoutExample, PosteriorExample

_MIN_TEST_ROW_COUNT = 3
_MAX_SHARE_COUNT = 20
_MAX_REPEAT_COUNT = 1000


@dataclass(frozen=True, eq=False)
class _HoldoutTask:
    spec: ModelSpec
    data: TrainingData
    share: float
    test_mask: BoolArray
    retains_predictor: bool


def holdout(
    table: TableSource,
    *,
    target: str,
    models: Names = DEFAULT_HOLDOUT_MODELS,
    shares: float | Sequence[float] = DEFAULT_SHARES,
    repeats: int = DEFAULT_REPEATS,
    features: Names | None = None,
    group: str | None = None,
    content: str | None = None,
    subject: str | None = None,
    hidden: int | str | None = None,
    sub_scores: SubScoreInputs | None = None,
    monotone: Directions | None = None,
    categorical: Names | None = None,
    scale: tuple[float, float] | None = None,
    join: TableSource | None = None,
    on: Names | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Holdout:
    """Evaluate models on held-out shares of a table, as El-Saleh and Botia do, together with the median baseline.

    Parameters
    ----------
    table, target
        As in `fit`.
    models : list of str, default ("bayes-net", "lm")
        Names that `fit` accepts.
    shares : list of float, default (0.2, 0.4, 0.6, 0.8)
        The fractions of the rows to test on.
    repeats : int, default 1
        The number of splits for each share, whose metrics are averaged.
    group : str, optional
        As in `fit`, whole groups are held out. ``"none"`` gives the papers' random rows.
    features, content, subject, hidden, sub_scores, monotone, categorical, scale, join, on, seed, jobs : optional
        As in `fit`.

    Returns
    -------
    Holdout
        The metrics of each model at each share.

    Examples
    --------
    >>> from qoelab import predict
    >>> result = predict.holdout(predict.simulate(contents=8), target="mos", models="bayes-net", shares=[0.25])
    >>> result.errors[["model", "test_rows"]].to_numpy().tolist()
    [['bayes-net', 40.0], ['constant', 40.0]]
    """
    options = DatasetOptions(
        target=target,
        features=features,
        group=group,
        content=content,
        subject=subject,
        monotone=monotone,
        categorical=categorical,
        scale=scale,
        sub_scores=sub_scores,
        seed=seed,
    )
    test_shares = _parse_shares(shares)
    check_integer_range(repeats, "repeats", 1, _MAX_REPEAT_COUNT)
    specs = resolve_models([*parse_name_list(models), "constant"], hidden, has_sub_scores=bool(sub_scores))
    dataset = read_dataset(open_joined(table, join, on), options)
    for spec in specs:
        check_monotone_support(spec, dataset.data.features)

    rng = np.random.default_rng(seed)
    splits = [split for _ in range(repeats) for split in _sample_splits(dataset, test_shares, rng)]
    tasks = [
        _HoldoutTask(spec, dataset.data, share, test_mask, retains_predictor=index == 0)
        for index, (share, test_mask) in enumerate(splits)
        for spec in specs
    ]
    outputs = map_parallel(_run_task, tasks, seed=seed, jobs=jobs, label="Training", remote=True)
    first_test_mask = splits[0][1]
    actual = dataset.data.y[first_test_mask]
    examples = [
        HoldoutExample(task.spec.name, predictor, pd.DataFrame({"actual": actual, "prediction": predictions}))
        for task, (predictor, predictions) in zip(tasks, outputs, strict=True)
        if predictor is not None
    ]
    return Holdout(
        errors=_tabulate_errors(tasks, [predictions for _, predictions in outputs]),
        _dataset=dataset,
        _examples=examples,
        _posterior=_sample_posteriors(examples, dataset, first_test_mask, seed, rng),
        notes=dataset.notes,
        origin=Provenance.from_call(
            "predict.holdout",
            dataset.table.source,
            dataset.table.paths,
            models=models,
            shares=test_shares,
            repeats=repeats,
            hidden=hidden,
            join=join,
            on=on,
            **vars(options),
        ),
    )


def _parse_shares(shares: float | Sequence[float]) -> list[float]:
    distinct_shares: list[float] = sorted(set(np.ravel(shares).tolist()))
    if not (0 < len(distinct_shares) <= _MAX_SHARE_COUNT and all(0 < share < 1 for share in distinct_shares)):
        raise InputError(
            t"Give up to {_MAX_SHARE_COUNT} fractions between 0 and 1, as in {Option('shares', [0.2, 0.4])}."
        )
    return distinct_shares


def _sample_splits(
    dataset: Dataset, shares: Sequence[float], rng: np.random.Generator
) -> list[tuple[float, BoolArray]]:
    """Shuffle the groups, and for each share hold out the leading groups whose rows come closest to it."""
    group_ids = dataset.grouping.ids
    group_ranks = rng.permutation(count_groups(group_ids))[group_ids]
    cumulative_shares = np.cumsum(np.bincount(group_ranks))[:-1] / len(group_ids)
    splits = []
    for share in shares:
        test_mask = group_ranks <= np.abs(cumulative_shares - share).argmin()
        test_count = int(test_mask.sum())
        train_count = len(test_mask) - test_count
        if test_count < _MIN_TEST_ROW_COUNT or train_count < MIN_ROW_COUNT:
            raise InputError(
                t"{dataset.table.source}: a share of {share:g} leaves {format_count(train_count, 'row')} for training "
                t"and {test_count} for testing, and at least {MIN_ROW_COUNT} and {_MIN_TEST_ROW_COUNT} are needed. "
                t"Change {Option('shares')}."
            )
        splits.append((share, test_mask))
    return splits


def _run_task(task: _HoldoutTask, rng: np.random.Generator) -> tuple[Predictor | None, FloatArray]:
    training_data = task.data.select_rows(~task.test_mask)
    if task.spec.name == "constant":
        # The papers' accuracy is an absolute error, for which the median is the best constant.
        return None, np.full(task.test_mask.sum(), np.median(training_data.y))
    predictor = Predictor.fit(task.spec.learner, training_data, rng)
    predictions = predictor.predict(task.data.X[task.test_mask]).by_member.mean(axis=0)
    return predictor if task.retains_predictor else None, predictions


def _tabulate_errors(tasks: Sequence[_HoldoutTask], predictions: Sequence[FloatArray]) -> pd.DataFrame:
    """Average the metrics of each share and model over the repeats."""
    records = [
        {
            "share": task.share,
            "model": task.spec.name,
            "test_rows": len(values),
            **compute_holdout_metrics(task.data.y[task.test_mask], values),
        }
        for task, values in zip(tasks, predictions, strict=True)
    ]
    table = pd.DataFrame(records).astype({"pcc": float, "srocc": float})
    return table.groupby(["share", "model"], sort=False).mean().reset_index()


def _sample_posteriors(
    examples: Sequence[HoldoutExample], dataset: Dataset, test_mask: BoolArray, seed: int, rng: np.random.Generator
) -> PosteriorExample | None:
    """Sample the posteriors of a few test rows, from their inputs alone, under the first Bayesian network."""
    members = (example.predictor.members[0] for example in examples)
    network = next((member for member in members if isinstance(member, BayesNetwork)), None)
    if network is None:
        return None
    data = dataset.data
    rows = rng.permutation(np.flatnonzero(test_mask))[:DISPLAYED_ROW_COUNT]
    row_numbers = dataset.table.rows[rows].tolist()
    sampler = PredictiveSampler(network, TrainingSubsample.from_training_data(data, seed).X, seed)
    draws = sampler.tabulate_draws(data.X[rows], np.full((len(rows), len(network.names)), np.nan), row_numbers)
    predictions = np.clip(draws.mean().to_numpy(), *data.scale)
    return PosteriorExample(
        pd.DataFrame({"row": row_numbers, "actual": data.y[rows], "prediction": predictions}), draws
    )
