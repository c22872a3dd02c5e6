"""Prepares the files that are served, and caches them under the key of their recipe."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.io.files import create_directory, write_atomically, write_text
from qoelab.study._algorithms.anchors import apply_lowpass
from qoelab.study._readers.media import read_audio, read_image
from qoelab.study._readers.study_file import MediaRecipe
from qoelab.study._storage.overlay import render_caption
from qoelab.study._storage.video import MIN_PSNR_DB, transcode_video


@dataclass(frozen=True)
class PreparedMedia:
    """A file that browsers can play."""

    path: Path
    content_type: str
    duration_s: float = 0.0
    min_psnr_db: float | None = None  #: of the worst frame against its decoded source; None if lossless


def prepare_media(
    recipes: Sequence[MediaRecipe | None], directory: Path, jobs: int | None
) -> tuple[list[PreparedMedia | None], list[str]]:
    """Prepare the file of each recipe unless it is cached. Return the files, and the faults of those that failed."""
    distinct_recipes = {recipe.key: recipe for recipe in recipes if recipe is not None}
    if distinct_recipes:
        create_directory(directory)

    def prepare_or_report(recipe: MediaRecipe, _: np.random.Generator) -> PreparedMedia | str:
        try:
            return _prepare_file(recipe, directory)
        except InputError as error:
            return str(error)

    outcomes = map_parallel(prepare_or_report, list(distinct_recipes.values()), jobs=jobs, label="Preparing media")
    files = {
        key: outcome for key, outcome in zip(distinct_recipes, outcomes, strict=True) if not isinstance(outcome, str)
    }
    faults = [outcome for outcome in outcomes if isinstance(outcome, str)]
    return [files.get(recipe.key) if recipe else None for recipe in recipes], faults


def write_audio(path: Path, samples: FloatArray, sample_rate: int) -> None:
    """Write samples of shape (channel, time) as 24-bit FLAC."""
    integers = np.rint(np.clip(samples, -1, 1 - 2**-23) * 2**23).astype(np.int32) << 8
    layout = av.AudioLayout(f"{len(samples)}c")
    with av.open(str(path), "w", format="flac", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("flac", rate=sample_rate, layout=layout, format="s32")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(integers), format="s32p", layout=layout)
        frame.sample_rate = sample_rate
        container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _prepare_file(recipe: MediaRecipe, directory: Path) -> PreparedMedia:
    """Return the cached file of `recipe`, or make it. Its description is written last, and marks it as complete."""
    path = directory / recipe.key
    description_path = path.with_suffix(".json")
    if path.exists() and description_path.exists():
        return PreparedMedia(path, **json.loads(description_path.read_text(encoding="utf-8")))
    with write_atomically(path) as temporary_path:
        if recipe.source.kind == "video":
            content_type, duration_s, min_psnr_db = transcode_video(recipe, temporary_path)
            media = PreparedMedia(path, content_type, duration_s, min_psnr_db)
        elif recipe.source.kind == "audio":
            media = PreparedMedia(path, "audio/flac", _transcode_audio(recipe, temporary_path))
        else:
            _transcode_image(recipe, temporary_path)
            media = PreparedMedia(path, "image/png")
    write_text(description_path, json.dumps({key: value for key, value in asdict(media).items() if key != "path"}))
    return media


def _transcode_audio(recipe: MediaRecipe, path: Path) -> float:
    samples, sample_rate = read_audio(recipe.source.path)
    if recipe.lowpass_hz is not None:
        samples = apply_lowpass(samples, sample_rate, recipe.lowpass_hz)
    clipping_power = np.mean((samples - np.clip(samples, -1, 1)) ** 2)
    if not clipping_power <= math.pow(10, -MIN_PSNR_DB / 10):
        raise InputError(f"{recipe.source.path} exceeds full scale, and would be clipped audibly. Lower its level.")
    write_audio(path, samples, sample_rate)
    return float(samples.shape[1] / sample_rate)


def _transcode_image(recipe: MediaRecipe, path: Path) -> None:
    image = read_image(recipe.source.path)
    if image.size != recipe.size:
        image = image.resize(recipe.size, Image.Resampling.BICUBIC)
    if recipe.overlay_text is not None:
        caption = render_caption(recipe.overlay_text, image.size)
        image.paste(caption, (0, (image.height - caption.height) // 2))
    image.save(path, format="PNG", icc_profile=image.info.get("icc_profile"))
