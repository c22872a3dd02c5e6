"""The types and defaults of the options that the functions, the commands and sweep files share.

The submodules hold the schemas of the settings files. They import pydantic, which the command line defers.
"""

from numbers import Real
from pathlib import Path
from typing import Literal

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option

Codec = Literal["h264", "mpeg4", "h265"]

DEFAULT_SEND_SCENARIO = "besteffort"
DEFAULT_CODEC: Codec = "h264"
DEFAULT_BITRATE_KBPS = 2000
DEFAULT_GOP = 30
DEFAULT_B_FRAMES = 2
DEFAULT_PAYLOAD_BYTES = 1024
DEFAULT_BUFFER_MS = 1000.0
DEFAULT_METRICS = ("psnr", "ssim", "vqm", "vqm_dct")

DEFAULT_PLAYOUT_SCENARIO = "tasaka"
DEFAULT_PLAYOUT_BUFFERS_MS = (20, 40, 60, 100, 150)
DEFAULT_HAPTIC_MS = 10

_STREAM_EXTENSIONS = (".h264", ".264", ".h265", ".265", ".hevc", ".m4v")


def check_buffer(buffer_ms: float | None) -> None:
    """Raise `InputError` unless `buffer_ms` is None or a time. An infinite buffer is valid."""
    if buffer_ms is not None and not (isinstance(buffer_ms, Real) and float(buffer_ms) >= 0):
        raise InputError(t"{Option('buffer_ms')} must be a time of 0 or more milliseconds, not {buffer_ms!r}.")


def check_stream_extension(path: FilePath) -> None:
    """Raise `InputError` unless `path` has the extension of an elementary stream."""
    if Path(path).suffix.lower() not in _STREAM_EXTENSIONS:
        raise InputError(f"{path}: the sent stream has no container. Give it a name that ends in .h264, .h265 or .m4v.")
