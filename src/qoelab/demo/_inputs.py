"""The demo's input files: clips, network scenarios, the sweep grid and a subjective test."""

import glob
import json
from pathlib import Path

from qoelab import InputError, video
from qoelab.core.io.files import FilePath, write_text
from qoelab.study._shared import SHOTS, render_frames, write_clip

FRAME_COUNT = 48
GOP_LENGTH = 12

_CLIP_SIZE = (320, 180)
_CLIP_CRF = 10
#: A shorter clip would end before the network is congested.
_MIN_FRAME_COUNT = FRAME_COUNT // 2
_MIN_CLIP_SIDE = 32
#: A single clip is sent with this many seeds, so that there are enough runs to learn from.
_SINGLE_CLIP_SEED_COUNT = 3

_SCENARIO_TEMPLATE = """\
# A link of 2 Mb/s that the video shares with bursts of other traffic.
name = "{name}"

[bottleneck]
rate_bps = 2e6
delay_s = 0.01
queue = {queue}

[[flows]]
name = "video"
type = "video"
rate_bps = 1e6
class = "video"

[[flows]]
name = "others"
type = "onoff"
count = 3
rate_bps = 1e6
size_bytes = 1000
mean_on_s = 0.05
mean_off_s = 0.04
class = "others"
"""
_QUEUES = {
    "besteffort": '{ type = "droptail", limit_packets = 30 }',
    "diffserv": '{ type = "classful", scheduler = "priority", limit_packets = 60, queues = [\n'
    '    { classes = [{ name = "video" }] },\n    { classes = [{ name = "others" }] },\n] }',
}
_TEST_TEMPLATE = """\
# Clips as they arrived over the simulated networks. Rate them with: qoe study serve {name}
title = "Video over a congested network"
method = "acr"

[stimuli]
table = "{table}"

[design]
training_trials = 2

[media]
size = "{size}"
"""


def choose_clip_size(clip: FilePath | None) -> tuple[int, int]:
    """Return the size of the generated clips, or as many pixels with the aspect ratio of the user's `clip`."""
    if clip is None:
        return _CLIP_SIZE
    quality = video.compare(clip, clip, metrics="psnr", frames=_MIN_FRAME_COUNT, offset=0)
    if quality.frames < _MIN_FRAME_COUNT:
        raise InputError(
            f"{clip} is too short to meet any congestion. Give a clip of {_MIN_FRAME_COUNT} frames or more."
        )
    width = quality.video["width"]
    height = quality.video["height"]
    scale = (_CLIP_SIZE[0] * _CLIP_SIZE[1] / (width * height)) ** 0.5
    even_width, even_height = (max(2 * round(scale * side / 2), _MIN_CLIP_SIDE) for side in (width, height))
    return even_width, even_height


def format_size(size: tuple[int, int]) -> str:
    """Format a size as ``320x180``."""
    return f"{size[0]}x{size[1]}"


def write_clips(directory: Path) -> list[Path]:
    """Generate a clip for each camera movement across a photograph."""
    paths = [directory / f"simulated_{name}.mp4" for name in SHOTS]
    for path, shot in zip(paths, SHOTS.values(), strict=True):
        write_clip(path, render_frames(shot, _CLIP_SIZE, FRAME_COUNT), _CLIP_CRF)
    return paths


def write_scenarios(directory: Path) -> list[Path]:
    """Write the BestEffort and the DiffServ scenario."""
    paths = [directory / f"simulated_{name}.toml" for name in _QUEUES]
    for path, (name, queue) in zip(paths, _QUEUES.items(), strict=True):
        write_text(path, _SCENARIO_TEMPLATE.format(name=name, queue=queue))
    return paths


def write_sweep(path: Path, clips: list[Path], scenarios: list[Path], size: tuple[int, int], seed: int) -> None:
    """Write the sweep of bitrates, networks and loss rates. It names the files beside it by their name alone."""
    seed_count = _SINGLE_CLIP_SEED_COUNT if len(clips) == 1 else 1
    settings = {
        "clips": [glob.escape(clip.name if clip.parent == path.parent else str(clip.absolute())) for clip in clips],
        "bitrate_kbps": [100, 200, 400, 800],
        "gop": GOP_LENGTH,
        "networks": [scenario.name for scenario in scenarios],
        "loss": [0, 0.01, 0.05],
        "seeds": [(seed + offset) % 2**32 for offset in range(seed_count)],
        "metrics": ["psnr", "ssim"],
        "size": format_size(size),
        "frames": FRAME_COUNT,
    }
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    write_text(path, "\n".join([f"# Run it with: qoe network sweep {path.name} --out runs.csv", *lines, ""]))


def write_subjective_test(path: Path, stimulus_table: Path, size: tuple[int, int]) -> None:
    """Write a study file that presents the clips of `stimulus_table` at twice their size."""
    display_size = format_size((2 * size[0], 2 * size[1]))
    write_text(path, _TEST_TEMPLATE.format(name=path.name, table=stimulus_table.name, size=display_size))
