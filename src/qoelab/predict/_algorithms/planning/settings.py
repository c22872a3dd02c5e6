"""The settings of a plan, and the values that the search tries for each."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import count_decimal_places
from qoelab.core.identifiers import parse_name_list, split_name
from qoelab.core.messages import Option
from qoelab.core.validation import check_type, resolve_choice
from qoelab.predict._algorithms.features import MAX_DISCRETE_LEVEL_COUNT, Feature
from qoelab.predict._algorithms.fitted_model import FittedModel
from qoelab.predict._algorithms.learners.encoder import Warp
from qoelab.predict._options import SettingRange, SettingValue, VariedSettings

MAX_COMBINATION_COUNT = 400

_OBJECTIVE_GRID_SIZE = 40
#: The grid sizes of the other continuous settings, which are tried in turn until the combinations are few enough.
_VARIED_GRID_SIZES = (12, 7, 4)
_SECONDARY_GRID_SIZE = 24
_COUNT_WORDS = frozenset({"count", "n", "num", "number", "stalls", "switches", "events", "frames", "users", "qp"})
#: Settings that only take their customary values: nobody encodes at 847p.
_DISCRETE_WORDS = frozenset({"height", "width", "resolution", "res", "fps", "framerate", "frame", "channels"})
#: Few integer levels within this range may have values in between, as a loss of 0, 1, 2 and 5 % does.
_MAX_FRACTIONAL_RANGE = 30


@dataclass(frozen=True, eq=False)
class Setting:
    """A feature that the user controls, with the values to try."""

    index: int
    feature: Feature
    values: FloatArray
    is_fixed: bool = False
    is_integer: bool = False
    is_continuous: bool = False  #: whether values between those listed may be tried too

    @property
    def name(self) -> str:
        """The name of the feature."""
        return self.feature.name

    def decode_value(self, value: float) -> float | str:
        """Convert an element of the feature matrix to the value that a user would supply."""
        if self.feature.levels:
            return self.feature.levels[int(value)]
        return int(value) if value == int(value) else float(value)

    def subdivide_interval(self, start: float, stop: float, step_count: int) -> FloatArray:
        """Return the rounded values that divide the interval into `step_count` steps, without its ends."""
        return _round_grid(np.linspace(start, stop, step_count + 1), self.is_integer)[1:-1]


def build_candidates(settings: Sequence[Setting]) -> FloatArray:
    """Build every combination of the settings' values, one a row."""
    return np.array(list(itertools.product(*(setting.values for setting in settings))), dtype=float)


def resolve_settings(
    model: FittedModel, objective: str, fix: Mapping[str, SettingValue] | None, vary: VariedSettings | None
) -> list[Setting]:
    """Return the setting to optimize, then those that vary, then the fixed ones."""
    check_type(fix or {}, Mapping, "fix", "a dict such as {'codec': 'h264'}")
    requested_ranges = vary if isinstance(vary, Mapping) else dict.fromkeys(parse_name_list(vary or ()))
    objective_index = _find_feature(model, objective)
    ranges = {_find_feature(model, name): values for name, values in requested_ranges.items()}
    fixed_values = {_find_feature(model, name): value for name, value in (fix or {}).items()}
    for index in fixed_values.keys() & {objective_index, *ranges}:
        name = model.features[index].name
        raise InputError(t"{name!r} cannot be both fixed and searched over. Omit it from {Option('fix')}.")
    if model.features[objective_index].levels:
        name = model.features[objective_index].name
        raise InputError(
            t"{name!r} is a category, so it has no minimum or maximum. Optimize a number, and set "
            t"{Option('vary', [name])}."
        )
    objective_range = ranges.pop(objective_index, None)
    settings = [_build_setting(model, objective_index, objective_range, _OBJECTIVE_GRID_SIZE, is_objective=True)]
    settings += _build_varied_settings(model, ranges)
    for index, value in fixed_values.items():
        feature = model.features[index]
        settings.append(Setting(index, feature, np.array([feature.parse_value(value)]), is_fixed=True))
    return settings


def resolve_secondary_setting(model: FittedModel, settings: Sequence[Setting], against: str | None) -> Setting | None:
    """Return the second setting of the trade-off map, with the values that the map shows."""
    if against is None and len(settings) == 1:
        return None
    index = settings[1].index if against is None else _find_feature(model, against)
    if index == settings[0].index:
        raise InputError(t"{Option('against')} needs another setting than {settings[0].name!r}, which is optimized.")
    setting = next((setting for setting in settings if setting.index == index), None)
    if setting is None or setting.is_fixed:
        return _build_setting(model, index, None, _SECONDARY_GRID_SIZE)
    if setting.is_continuous:
        return _build_setting(model, index, (setting.values[0], setting.values[-1]), _SECONDARY_GRID_SIZE)
    return setting


def _find_feature(model: FittedModel, name: str) -> int:
    return model.feature_names.index(resolve_choice(name, model.feature_names, "feature"))


def _build_varied_settings(model: FittedModel, ranges: Mapping[int, SettingRange]) -> list[Setting]:
    for grid_size in _VARIED_GRID_SIZES:
        settings = [_build_setting(model, index, values, grid_size) for index, values in ranges.items()]
        combination_count = math.prod(len(setting.values) for setting in settings)
        if combination_count <= MAX_COMBINATION_COUNT:
            return settings
    raise InputError(
        t"{Option('vary')} gives {combination_count:,} combinations, and the limit is {MAX_COMBINATION_COUNT}. Move "
        t"some settings to {Option('fix')}."
    )


def _build_setting(
    model: FittedModel, index: int, requested: SettingRange, grid_size: int, *, is_objective: bool = False
) -> Setting:
    feature = model.features[index]
    if requested is not None and (feature.levels or not isinstance(requested, tuple)):
        return _build_listed_setting(index, feature, requested)
    tested_values = np.unique(model.study.values[~model.study.gaps[:, index], index])
    if feature.levels:
        return Setting(index, feature, tested_values)
    low, high = _parse_range(feature, requested)
    if low > high:
        # The range lies outside the training range. Its ends are tried, so that the plan can report this.
        return _build_listed_setting(index, feature, requested or ())

    words = set(split_name(feature.name))
    has_few_levels = len(tested_values) <= MAX_DISCRETE_LEVEL_COUNT
    levels = tested_values[(tested_values >= low) & (tested_values <= high)] if has_few_levels else np.empty(0)
    if levels.size and (not is_objective or len(tested_values) <= 2 or words & _DISCRETE_WORDS):
        return Setting(index, feature, levels)
    may_be_integer = not has_few_levels or words & _COUNT_WORDS or np.ptp(tested_values) > _MAX_FRACTIONAL_RANGE
    is_integer = bool(may_be_integer and (tested_values == np.round(tested_values)).all())
    warp = Warp.fit(tested_values) if len(tested_values) > 1 else Warp(low, low + 1)
    start, stop = warp.transform(np.array([low, high]))
    grid = _round_grid(warp.inverse_transform(np.linspace(start, stop, grid_size)), is_integer)
    values = np.unique(np.concatenate([[low, high], grid[1:-1], levels]))
    values = values[(values >= low) & (values <= high)]
    return Setting(index, feature, values, is_integer=is_integer, is_continuous=True)


def _build_listed_setting(index: int, feature: Feature, requested: SettingValue | Iterable[SettingValue]) -> Setting:
    values = [requested] if isinstance(requested, str | int | float) else list(requested)
    if not 0 < len(values) <= MAX_COMBINATION_COUNT:
        raise InputError(t"{Option('vary')} needs from 1 to {MAX_COMBINATION_COUNT} values of {feature.name}.")
    return Setting(index, feature, np.unique([feature.parse_value(value) for value in values]))


def _parse_range(feature: Feature, requested: SettingRange) -> tuple[float, float]:
    """Intersect the training range with `requested`, if that is a tuple."""
    if not isinstance(requested, tuple):
        return feature.low, feature.high
    limits = [feature.parse_value(limit) for limit in requested]
    if len(limits) != 2 or limits[0] > limits[1]:
        raise InputError(
            t"{Option('vary')}: a range of {feature.name} is its low end, then its high end, not {requested!r}."
        )
    return max(feature.low, limits[0]), min(feature.high, limits[1])


def _round_grid(grid: FloatArray, is_integer: bool) -> FloatArray:
    """Round each value to about a tenth of the distance from its neighbors."""
    decimal_places = [0 if is_integer else count_decimal_places(step, 2) for step in np.abs(np.gradient(grid))]
    return np.array([round(float(value), places) for value, places in zip(grid, decimal_places, strict=True)])
