"""Writes a small study of each method, with generated stimuli, that runs as it is."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from qoelab.core.arrays import FloatArray
from qoelab.core.io.files import create_directory, write_atomically, write_text
from qoelab.study._options import STUDY_FILE_NAME, Method
from qoelab.study._storage.media import write_audio
from qoelab.study._storage.photographs import CREDIT, SHOTS, render_frames, write_clip

_CLIP_SIZE = (640, 360)
_CLIP_FRAME_COUNT = 48
_IMAGE_SIZE = (384, 216)
_CONTENTS = ("temple", "flower")
_SAMPLE_RATE = 48_000
#: The notes of each sample melody, in semitones from 220 Hz.
_MELODIES = {"rising": (0, 4, 7, 12, 16, 12), "falling": (19, 15, 12, 7, 3, 0)}
_NOTE_DURATION_S = 0.4

_STUDY_TEMPLATE = """\
# Serve this study with `qoe study serve {file_name}`. To run your own, replace the files in stimuli/.
# {credit}
title = "Sample study"
method = "{method}"
{model}
[stimuli]
directory = "stimuli"
{stimuli}

[design]
subjects = 24
training_trials = {training_trial_count}
{extra}
# For a crowd, add:
# [crowd]
# platform = "prolific"
# completion_code = "C1234567"
"""
_CONTENT_CONDITION_KEYS = 'pattern = "{content}_{condition}"\nreference = "original"'
_STIMULI_KEYS: dict[Method, str] = {
    "mlds": 'pattern = "{content}_blur{blur}"\ndimensions = ["blur"]',
    "mlcm": 'pattern = "{content}_blur{blur}_noise{noise}"\ndimensions = ["blur", "noise"]',
}
_QUESTIONNAIRE_ITEMS = {
    "picture1": "The picture was sharp.",
    "picture2": "Fine details were easy to see.",
    "picture3": "The picture looked clean.",
    "enjoyment1": "The clip was pleasant to watch.",
    "enjoyment2": "I would watch a film in this quality.",
    "enjoyment3": "I am satisfied with this quality.",
}
_QUESTIONNAIRE_MODEL = '''\
model = """
Picture =~ picture1 + picture2 + picture3
Enjoyment =~ enjoyment1 + enjoyment2 + enjoyment3
Enjoyment ~ Picture
"""
'''


def write_sample_study(directory: Path, method: Method) -> None:
    """Write the stimuli of a sample study, and then its study file."""
    stimulus_directory = create_directory(directory / "stimuli")
    if method == "mushra":
        _write_sounds(stimulus_directory)
    elif method in ("pairs", "mlds", "mlcm"):
        _write_images(stimulus_directory, method)
    else:
        _write_clips(stimulus_directory)
    extra_tables = {
        "mlcm": '\n[text]\nquestion = "Which is sharper?"\n',
        "questionnaire": "".join(
            f'\n[[questions]]\nname = "{name}"\ntext = "{text}"\n' for name, text in _QUESTIONNAIRE_ITEMS.items()
        ),
    }
    text = _STUDY_TEMPLATE.format(
        file_name=STUDY_FILE_NAME,
        credit="The sample sounds are synthetic." if method == "mushra" else CREDIT.replace(": ", ":\n# "),
        method=method,
        model=_QUESTIONNAIRE_MODEL if method == "questionnaire" else "",
        stimuli=_STIMULI_KEYS.get(method, _CONTENT_CONDITION_KEYS),
        training_trial_count={"mushra": 1, "questionnaire": 0}.get(method, 2),
        extra=extra_tables.get(method, ""),
    )
    write_text(directory / STUDY_FILE_NAME, text)


def _write_clips(directory: Path) -> None:
    for content in _CONTENTS:
        frames = render_frames(SHOTS[content], _CLIP_SIZE, _CLIP_FRAME_COUNT)
        for condition, crf in {"original": 16, "crf32": 32, "crf38": 38, "crf44": 44}.items():
            write_clip(directory / f"{content}_{condition}.mp4", frames, crf)


def _write_images(directory: Path, method: Method) -> None:
    images: dict[str, Image.Image] = {}
    for content in _CONTENTS if method == "pairs" else _CONTENTS[:1]:
        (image,) = render_frames(SHOTS[content], _IMAGE_SIZE, 1)
        if method == "pairs":
            images[f"{content}_original"] = image
            images |= {f"{content}_jpeg{quality}": _compress_image(image, quality) for quality in (10, 20, 40)}
        elif method == "mlds":
            for radius in (0, 0.5, 1, 1.5, 2, 2.5):
                images[f"{content}_blur{radius}"] = image.filter(ImageFilter.GaussianBlur(radius))
        else:
            for radius in (0, 0.5, 1):
                blurred_image = image.filter(ImageFilter.GaussianBlur(radius))
                images |= {f"{content}_blur{radius}_noise{sd}": _add_noise(blurred_image, sd) for sd in (0, 8, 16)}
    for name, image in images.items():
        with write_atomically(directory / f"{name}.png") as temporary_path:
            image.save(temporary_path, format="PNG")


def _compress_image(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, format="JPEG", quality=quality)
    return Image.open(buffer)


def _add_noise(image: Image.Image, sd: float) -> Image.Image:
    noise = np.random.default_rng(0).normal(0, sd, (image.height, image.width, 1))
    return Image.fromarray(np.clip(np.asarray(image) + noise, 0, 255).astype(np.uint8))


def _write_sounds(directory: Path) -> None:
    for content, semitones in _MELODIES.items():
        samples = np.concatenate([_synthesize_note(220 * 2 ** (semitone / 12)) for semitone in semitones])[None, :]
        versions = {"original": samples}
        versions |= {f"{bits}bit": np.rint(samples * 2 ** (bits - 1)) / 2 ** (bits - 1) for bits in (6, 8)}
        for condition, version in versions.items():
            with write_atomically(directory / f"{content}_{condition}.flac") as temporary_path:
                write_audio(temporary_path, version, _SAMPLE_RATE)


def _synthesize_note(frequency_hz: float) -> FloatArray:
    """Synthesize a plucked tone with harmonics up to 16 kHz, so that the low-pass anchors are audible."""
    times_s = np.arange(round(_NOTE_DURATION_S * _SAMPLE_RATE)) / _SAMPLE_RATE
    harmonics = np.arange(1, int(16_000 / frequency_hz))[:, None]
    tone = np.sum(np.sin(2 * np.pi * frequency_hz * harmonics * times_s) / harmonics, axis=0)
    envelope = np.minimum(times_s / 0.005, 1) * (1 - times_s / _NOTE_DURATION_S) ** 2
    note: FloatArray = 0.15 * tone * envelope
    return note
