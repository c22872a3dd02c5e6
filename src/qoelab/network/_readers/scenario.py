"""Scenario files, the built-in scenarios, and the files that a scenario refers to."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path

import numpy as np

from qoelab.core.bandwidth import read_trace
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list, sanitize_text
from qoelab.core.identifiers import normalize_name
from qoelab.core.io.config import load_config
from qoelab.core.io.files import FilePath, get_file_signature
from qoelab.core.messages import Option
from qoelab.network._algorithms.packets import PacketTrace
from qoelab.network._algorithms.simulation import RateSchedule
from qoelab.network._options.scenario import FlowConfig, ScenarioConfig
from qoelab.network._readers.packet_tables import read_packet_trace

type ScenarioSource = FilePath | Mapping[str, object]

BUILT_IN_SCENARIOS = {path.stem: path for path in sorted((Path(__file__).parents[1] / "scenarios").glob("*.toml"))}


@dataclass(frozen=True)
class Scenario:
    """The settings of a scenario, and their origin."""

    config: ScenarioConfig
    label: str  #: the scenario, as messages name it
    path: Path | None

    @property
    def name(self) -> str:
        """The name in tables and figures."""
        return self.config.name or (sanitize_text(self.path.stem) if self.path else "scenario")

    @property
    def referenced_paths(self) -> tuple[Path, ...]:
        """The bandwidth trace and the packet traces."""
        file_names = [self.config.bottleneck.rate_file, *(flow.file for flow in self.config.flows)]
        return tuple(self._resolve_path(name).absolute() for name in file_names if name)

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The scenario file, if there is one, and the files that it refers to."""
        return (self.path.absolute(), *self.referenced_paths) if self.path else self.referenced_paths

    def apply_overrides(self, *, loss: float | None = None, duration_s: float | None = None) -> Scenario:
        """Return the scenario with another random loss or duration. None keeps the scenario's value."""
        if loss is None and duration_s is None:
            return self
        values = self.config.model_dump(by_alias=True, exclude_unset=True)
        if loss is not None:
            if not (isinstance(loss, Real) and 0 <= float(loss) <= 1):
                raise InputError(
                    t"{Option('loss')} must be a fraction from 0 to 1, such as 0.05 for 5 %, not {loss!r}."
                )
            values["bottleneck"] |= {"loss": loss, "gilbert_elliott": None}
        if duration_s is not None:
            values["duration_s"] = duration_s
        return replace(self, config=load_config(values, ScenarioConfig, f"scenario {self.name}"))

    def read_rate_schedule(self) -> RateSchedule:
        """Return the rate of the bottleneck, which is constant unless there is a `rate_file`."""
        bottleneck = self.config.bottleneck
        if bottleneck.rate_bps is not None:
            return RateSchedule(np.array([np.inf]), np.array([bottleneck.rate_bps]), bottleneck.rate_bps)
        trace = read_trace(self._resolve_path(bottleneck.rate_file or ""))
        return RateSchedule(trace.ends, trace.rates, trace.mean_bps)

    def read_file_traces(self, flows: Iterable[FlowConfig]) -> dict[str, PacketTrace]:
        """Read the packets of those of `flows` that have a `file`, by that file's name."""
        return {flow.file: read_packet_trace(self._resolve_path(flow.file)) for flow in flows if flow.type == "trace"}

    def _resolve_path(self, file_name: str) -> Path:
        return self.path.parent / file_name if self.path else Path(file_name)


def open_scenario(source: ScenarioSource, base_directory: Path = Path()) -> Scenario:
    """Read a scenario from a file, a mapping or the name of one of `BUILT_IN_SCENARIOS`."""
    if not isinstance(source, str | os.PathLike):
        return Scenario(load_config(source, ScenarioConfig, "scenario"), "the scenario", None)
    path = base_directory / source
    built_in_name = normalize_name(str(source))
    if built_in_name in BUILT_IN_SCENARIOS and not path.is_file():
        path = BUILT_IN_SCENARIOS[built_in_name]
    elif not path.suffix and not path.exists():
        built_in_names = format_list(BUILT_IN_SCENARIOS, conjunction="or")
        raise InputError(f"There is no scenario {str(source)!r}. Name a file, or {built_in_names}.")
    return Scenario(_read_config(path, get_file_signature(path)), str(source), path)


@lru_cache(maxsize=16)
def _read_config(path: Path, file_signature: tuple[int, ...]) -> ScenarioConfig:
    """Read a scenario file. `file_signature` invalidates the cache when the file changes."""
    return load_config(path, ScenarioConfig, "scenario")
