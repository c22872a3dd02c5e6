"""Inversion of a model: the cheapest settings that reach a target."""

from collections.abc import Mapping, Sequence
from numbers import Real

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.scales import format_scale
from qoelab.core.validation import check_type
from qoelab.predict._algorithms.bands import find_band, resolve_bands
from qoelab.predict._algorithms.planning.forecast import Forecaster
from qoelab.predict._algorithms.planning.search import Planner
from qoelab.predict._algorithms.planning.settings import Setting, resolve_secondary_setting, resolve_settings
from qoelab.predict._model import ModelSource, format_model_source, resolve_model
from qoelab.predict._options import DEFAULT_PROBABILITY, Bands, SettingValue, VariedSettings, check_fraction
from qoelab.predict._results import Plan

_OUTCOME_COLUMNS = ("prediction", "probability", "low", "high")
_RESERVED_COLUMNS = (*_OUTCOME_COLUMNS, "feasible", "holds_to", "supported", "band")


def plan(
    model: ModelSource,
    *,
    reach: float,
    minimize: str | None = None,
    maximize: str | None = None,
    fix: Mapping[str, SettingValue] | None = None,
    vary: VariedSettings | None = None,
    probability: float = DEFAULT_PROBABILITY,
    against: str | None = None,
    bands: Bands | None = None,
    jobs: int | None = None,
) -> Plan:
    """Find the lowest or highest value of one setting at which the target is reached with a given probability.

    Features that are not named here follow the named ones as they do in the training data.

    Parameters
    ----------
    model : Model, Fit or path
        The trained model.
    reach : float
        The target value to reach, such as a MOS of 4.
    minimize, maximize : str
        The setting to optimize. Exactly one of the two is required.
    fix : dict, optional
        Settings with one value each, as in ``{"codec": "h264", "stall_count": 0}``.
    vary : list of str, or dict, optional
        Settings that the plan may choose. In a dict, None means the training range, a tuple ``(low, high)`` a narrower
        range, and a list the values to try. The optimized setting may be limited in the same way.
    probability : float, default 0.8
        The required probability that a new case, such as a new content, reaches the target.
    against : str, optional
        The second setting of the trade-off figure; by default the first that varies, else the first fixed one.
    bands : dict, optional
        The names and lower limits of satisfaction bands; by default those of ITU-T G.107 on a five-point scale.
    jobs : int, optional
        As in `fit`.

    Returns
    -------
    Plan
        The best settings, the best for each combination of the varied settings, and every candidate.

    Examples
    --------
    >>> from qoelab import predict
    >>> fit = predict.fit(predict.simulate(contents=8), target="mos", features="bitrate_kbps,stall_s")
    >>> result = predict.plan(fit, reach=3.5, minimize="bitrate_kbps", fix={"stall_s": 0})
    >>> result.feasible, result.best["probability"] >= 0.8
    (True, True)
    """
    trained = resolve_model(model)
    if (minimize is None) == (maximize is None):
        raise InputError(t"Name one setting to optimize, with either {Option('minimize')} or {Option('maximize')}.")
    _check_reach(reach, trained.scale)
    check_fraction(probability, "probability")
    settings = resolve_settings(trained, minimize or maximize or "", fix, vary)
    band_limits = resolve_bands(trained.scale, bands)
    secondary_setting = resolve_secondary_setting(trained, settings, against)

    planner = Planner(Forecaster(trained, settings, jobs), reach, probability, is_minimized=minimize is not None)
    grid, options = planner.search_grid()
    labelled_options = _label_settings(options, settings, band_limits)
    is_feasible = bool(options["feasible"].any())
    notes = planner.collect_model_warnings()
    first_option = None
    if not options.empty:
        notes = [*planner.collect_plan_warnings(grid, options), *notes]
        columns = [*labelled_options.columns[: len(settings)], *_OUTCOME_COLUMNS]
        first_option = {column: labelled_options[column].tolist()[0] for column in columns}
    return Plan(
        feasible=is_feasible,
        best=first_option if is_feasible else None,
        closest=None if is_feasible else first_option,
        options=labelled_options,
        grid=_label_settings(grid, settings, band_limits),
        reach=reach,
        probability=probability,
        model=trained,
        bands=band_limits,
        _planner=planner,
        _secondary_setting=secondary_setting,
        _candidate=None if options.empty else planner.get_candidates(options)[0],
        notes=tuple(notes),
        origin=Provenance.from_call(
            "predict.plan",
            format_model_source(model),
            trained.inputs,
            reach=reach,
            minimize=minimize,
            maximize=maximize,
            fix=fix,
            vary=vary,
            probability=probability,
        ),
    )


def _check_reach(reach: float, scale: tuple[float, float]) -> None:
    check_type(reach, Real, "reach", "a number")
    if not scale[0] < reach <= scale[1]:
        raise InputError(
            t"{Option('reach')} must be on the scale {format_scale(scale)} and above its low end, not {reach:g}."
        )


def _label_settings(table: pd.DataFrame, settings: Sequence[Setting], bands: Bands) -> pd.DataFrame:
    """Replace the settings' columns of a search table by their names and values, and add each prediction's band."""
    columns = {}
    for index, setting in enumerate(settings):
        name = f"{setting.name}_setting" if setting.name in _RESERVED_COLUMNS else setting.name
        columns[name] = [setting.decode_value(value) for value in table[index]]
    labelled = pd.concat([pd.DataFrame(columns), table.iloc[:, len(settings) :]], axis=1)
    if bands:
        labelled["band"] = [find_band(value, bands) for value in table["prediction"]]
    return labelled
