"""A sweep file, expanded into its clips, encodings and scenarios."""

import glob
import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list, sanitize_text
from qoelab.core.io.config import load_config
from qoelab.core.io.files import FilePath, translate_read_errors
from qoelab.core.validation import check_seed
from qoelab.network._options.encoding import EncodingConfig
from qoelab.network._options.sweep import ENCODING_AXES, SweepConfig
from qoelab.network._readers.scenario import Scenario, open_scenario

MAX_RUN_COUNT = 1_000_000


@dataclass(frozen=True)
class SweepGrid:
    """The validated axes of a sweep."""

    config: SweepConfig
    label: str  #: the sweep, as messages name it
    path: Path | None
    clip_paths: list[Path]
    encodings: list[EncodingConfig]
    networks: list[Scenario]  #: as their files state them
    scenarios: list[Scenario]  #: each network at each value of ``loss``

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """Every file that the sweep reads."""
        grid_paths = [self.path] if self.path else []
        network_paths = [path for network in self.networks for path in network.input_paths]
        return tuple(dict.fromkeys([*grid_paths, *self.clip_paths, *network_paths]))

    def describe_inputs(self) -> dict[str, object]:
        """Describe the files, by content, and the settings apart from VMAF's, which the caller may override."""
        clips = [[get_clip_name(path), compute_file_digest(path)] for path in self.clip_paths]
        networks = [
            [
                network.name,
                network.config.model_dump(mode="json", by_alias=True, exclude_unset=True),
                *map(compute_file_digest, network.referenced_paths),
            ]
            for network in self.networks
        ]
        settings = self.config.model_dump(mode="json", exclude={"vmaf_model", "display"})
        return settings | {"clips": clips, "networks": networks}


def get_clip_name(path: Path) -> str:
    """Return the name of a clip in tables, as valid UTF-8 even if its file name is not."""
    return sanitize_text(path.stem)


def read_sweep_grid(source: FilePath | Mapping[str, object], clips: Sequence[FilePath] | None) -> SweepGrid:
    """Read and validate a sweep. Its paths start from its own directory; `clips` replaces its clips."""
    config = load_config(source, SweepConfig, "sweep")
    path = None if isinstance(source, Mapping) else Path(source).absolute()
    label = str(source) if path else "the sweep"
    base_directory = path.parent if path else Path.cwd()
    if clips:
        clip_paths = _expand_patterns([str(clip) for clip in clips], Path())
    else:
        clip_paths = _expand_patterns(config.clips, base_directory)
    networks = [open_scenario(name, base_directory) for name in config.networks]
    _check_distinct_names([get_clip_name(clip_path) for clip_path in clip_paths], "clips", label)
    _check_distinct_names([network.name for network in networks], "networks", label)
    _check_run_count(config, len(clip_paths), label)
    for seed in config.seeds:
        check_seed(seed)
    scenarios = [network.apply_overrides(loss=loss) for network in networks for loss in config.loss] or networks
    return SweepGrid(config, label, path, clip_paths, _expand_encodings(config, label), networks, scenarios)


def _expand_patterns(patterns: Sequence[str], base_directory: Path) -> list[Path]:
    """Expand glob patterns. A pattern without a match is kept, so that the video reader reports the missing file."""
    paths = []
    for pattern in patterns:
        matches = []
        if not (base_directory / pattern).exists():
            matches = sorted(glob.glob(pattern, root_dir=base_directory))  # noqa: PTH207 - it may be absolute
        paths += [(base_directory / name).absolute() for name in matches or [pattern]]
    return paths


def _check_distinct_names(names: Sequence[str], key: str, label: str) -> None:
    if not 0 < len(names) == len(set(names)):
        raise InputError(f"{label}: it needs {key}, each with a distinct name; it has {format_list(names) or 'none'}.")


def _check_run_count(config: SweepConfig, clip_count: int, label: str) -> None:
    axes = (*ENCODING_AXES, "networks", "loss", "buffer_ms", "seeds")
    run_count = clip_count * math.prod(len(getattr(config, axis)) or 1 for axis in axes)
    if run_count > MAX_RUN_COUNT:
        raise InputError(f"{label} has {run_count:,} runs, and the limit is {MAX_RUN_COUNT:,}. Shorten its lists.")


def _expand_encodings(config: SweepConfig, label: str) -> list[EncodingConfig]:
    shared_settings = {"payload_bytes": config.payload_bytes, "slices": config.slices}
    encodings = []
    for values in itertools.product(*(getattr(config, axis) for axis in ENCODING_AXES)):
        settings = dict(zip(ENCODING_AXES, values, strict=True)) | shared_settings
        encodings.append(load_config(settings, EncodingConfig, label.removeprefix("the ")))
    return encodings


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of a file."""
    with translate_read_errors(path, "a file", "Check it."), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
