"""The result of `send`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qoelab.core.io.files import FilePath, write_atomically
from qoelab.core.result import Result
from qoelab.network._algorithms.video_statistics import MAX_QIBF
from qoelab.network._options import check_stream_extension
from qoelab.network._results.traffic import Traffic

if TYPE_CHECKING:  # the reports of all network results import this module, and most need no FFmpeg
    from qoelab.network._algorithms.encoding import EncodedClip
    from qoelab.video._shared import FrameStream, Quality

#: The text columns of a row with VMAF: its model, and the frame size at which that was applied.
VMAF_SETUP_COLUMNS = ("vmaf_model", "vmaf_display")

_ROW_FLOW_COLUMNS = ("mean_delay_s", "max_delay_s", "jitter_s", "throughput_bps")
_ROW_METRICS = ("psnr_y", "psnr_y_mean_capped", "ssim_y", "ms_ssim", "vqm", "vqm_dct", "vmaf", "si", "ti")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Delivery(Result):
    """A clip after transmission.

    Attributes
    ----------
    traffic : Traffic
        The packets of the clip and of the cross traffic.
    quality : qoelab.video.Quality
        The metrics and freezes of the received clip against the source, so they include the encoder's distortion.
    repeated_frames : int
        The number of frames for which the decoder had no new picture.
    """

    traffic: Traffic
    quality: Quality
    repeated_frames: int
    encoded: EncodedClip
    received: FrameStream

    @property
    def flow_name(self) -> str:
        """The name of the flow that carries the clip, which is the first video flow."""
        return next(iter(self.traffic.video_statistics))

    @property
    def expected_mos(self) -> float:
        """The index of Botia and others (2016): the mean of the bands of PSNR, SSIM, the DCT VQM and QIBF.

        It does not predict the MOS of viewers. In particular, a frozen clip can score above 4.
        """
        metric_bands = [self.quality.bands.get(f"band_{name}", math.nan) for name in ("psnr", "ssim", "vqm")]
        qibf = self.traffic.video_statistics[self.flow_name].summary["qibf"]
        qibf_band = 1 + 4 * qibf / MAX_QIBF
        return float(np.mean([*metric_bands, qibf_band]))

    def row(self) -> dict[str, float | str | None]:
        """Return the statistics and metrics of the run as one table row, with NaN for an infinite PSNR."""
        flow = self.traffic.flows.iloc[self.traffic.log.flow_names.index(self.flow_name)]
        metrics = {name: value for name, value in self.quality.metrics.items() if name in _ROW_METRICS}
        values: dict[str, float | str | None] = {
            "sent_kbps": self.encoded.bitrate_kbps,
            **self.traffic.video_statistics[self.flow_name].summary,
            "repeated_frames": self.repeated_frames,
            **{column: flow[column] for column in _ROW_FLOW_COLUMNS},
            **{name: value if math.isfinite(value) else math.nan for name, value in metrics.items()},
            "expected_mos": self.expected_mos,
        }
        if "vmaf" in metrics:
            size = self.quality.vmaf_display
            values["vmaf_model"] = self.quality.vmaf_model
            values["vmaf_display"] = f"{size[0]}x{size[1]}" if size else None
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}

    def save_clip(self, path: FilePath) -> None:
        """Write the received clip losslessly, as ``.mp4``, ``.mkv`` or ``.y4m``."""
        from qoelab.video._shared import write_lossless_clip

        write_lossless_clip(self.received, path, self.origin.inputs)

    def save_stream(self, path: FilePath) -> None:
        """Write the encoder's output as an elementary stream, such as ``sent.h264``."""
        check_stream_extension(path)
        with write_atomically(path, self.origin.inputs) as temporary_path:
            temporary_path.write_bytes(self.encoded.header + self.encoded.data)
