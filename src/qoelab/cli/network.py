"""``qoe network``."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import Jobs, Seed, join_repeated_option, parse_number_list
from qoelab.cli.output import ClusterOutputOptions, OutputOptions, print_stderr
from qoelab.core.io.files import check_output_path
from qoelab.network import _options

app = App(
    name="network",
    help="Video over a simulated network, and the statistics of recorded traffic.\n\n"
    "Example: `qoe network send clip.mp4 diffserv --loss 0.02`",
)

Scenario = Annotated[str, Parameter(help="A TOML or JSON file; or besteffort, diffserv or tasaka.")]
Loss = Annotated[float | None, Parameter(help="The fraction of packets lost at random; by default the scenario's.")]
Duration = Annotated[float | None, Parameter(help="The time for which the sources send; by default the scenario's.")]
VmafModel = Annotated[str | None, Parameter(help="The VMAF model, as in `qoe video`, if vmaf is among the metrics.")]
Display = Annotated[
    str | None,
    Parameter(help="The size at which VMAF is computed, as WxH or `native`; by default its model's display."),
]
_BUFFER = Parameter(help="The playout buffer: video packets with a longer delay count as lost.")

_DEFAULT_BUFFER_LIST = ",".join(map(str, _options.DEFAULT_PLAYOUT_BUFFERS_MS))


@app.command(name="simulate")
def run_simulate(
    scenario: Scenario,
    /,
    *,
    loss: Loss = None,
    duration_s: Duration = None,
    buffer_ms: Annotated[float | None, _BUFFER] = None,
    seed: Seed = 0,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Simulate every packet of a scenario. --out writes the packets.

    Example: `qoe network simulate diffserv --loss 0.05 --report network.html`
    """
    output.run_and_write(
        lambda: qoelab.network.simulate(scenario, loss=loss, duration_s=duration_s, buffer_ms=buffer_ms, seed=seed),
        [scenario],
    )


@app.command(name="send")
def run_send(
    clip: Path,
    scenario: Scenario = _options.DEFAULT_SEND_SCENARIO,
    /,
    *,
    codec: str = _options.DEFAULT_CODEC,
    bitrate_kbps: float = _options.DEFAULT_BITRATE_KBPS,
    gop: int = _options.DEFAULT_GOP,
    b_frames: int = _options.DEFAULT_B_FRAMES,
    payload_bytes: int = _options.DEFAULT_PAYLOAD_BYTES,
    slices: int | None = None,
    size: str | None = None,
    frames: int | None = None,
    loss: Loss = None,
    buffer_ms: Annotated[float, _BUFFER] = _options.DEFAULT_BUFFER_MS,
    metrics: list[str] | None = None,
    vmaf_model: VmafModel = None,
    display: Display = None,
    received: Path | None = None,
    sent: Path | None = None,
    packets: Path | None = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Encode a clip, transmit it through a scenario, decode what arrives, and score it.

    Example: `qoe network send clip.mp4 diffserv --bitrate-kbps 2000 --loss 0.01 --received received.mp4`

    Parameters
    ----------
    clip
        Any file that `qoe video` reads.
    codec
        h264, mpeg4 or h265.
    bitrate_kbps
        The encoder's target rate.
    gop
        The number of frames from one I frame to the next.
    b_frames
        The number of B frames between two reference frames.
    payload_bytes
        The maximum payload of a packet, to which 40 bytes of headers are added.
    slices
        The number of slices in an H.264 frame; by default one for each packet.
    size
        Scale the clip first, as in 720x480.
    frames
        The number of frames to send; by default all.
    metrics
        As in `qoe video`; by default psnr, ssim, vqm and vqm_dct.
    received
        Write the received clip losslessly: .mp4, .mkv or .y4m.
    sent
        Write the encoder's elementary stream: .h264, .h265 or .m4v.
    packets
        Write the table of packets.
    """
    _check_clip_outputs(clip, received, sent)

    def send_and_save() -> qoelab.network.Delivery:
        delivery = qoelab.network.send(
            clip,
            scenario,
            codec=codec,
            bitrate_kbps=bitrate_kbps,
            gop=gop,
            b_frames=b_frames,
            payload_bytes=payload_bytes,
            slices=slices,
            size=size,
            frames=frames,
            loss=loss,
            buffer_ms=buffer_ms,
            metrics=join_repeated_option(metrics) or _options.DEFAULT_METRICS,
            vmaf_model=vmaf_model,
            display=display,
            seed=seed,
            jobs=jobs,
        )
        if received:
            delivery.save_clip(received)
            print_stderr(f"Wrote {received}")
        if sent:
            delivery.save_stream(sent)
            print_stderr(f"Wrote {sent}")
        return delivery

    output.run_and_write(send_and_save, [clip, scenario], tables={"packets": packets} if packets else None)


def _check_clip_outputs(clip: Path, received: Path | None, sent: Path | None) -> None:
    """Reject an invalid output path before the clip is encoded."""
    from qoelab.video._shared import check_clip_extension

    if received:
        check_clip_extension(received)
        check_output_path(received, [clip])
    if sent:
        _options.check_stream_extension(sent)
        check_output_path(sent, [clip])


@app.command(name="sweep")
def run_sweep(
    grid: Path,
    /,
    *,
    clips: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    folder: Path | None = None,
    received: Path | None = None,
    vmaf_model: VmafModel = None,
    display: Display = None,
    jobs: Jobs = None,
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Run a grid over clips, encodings, networks and seeds. The same command resumes an interrupted sweep.

    Example: `qoe network sweep sweep.toml --out runs.csv`

    Parameters
    ----------
    grid
        A TOML or JSON file with a list of values for each axis.
    clips
        The clips; by default those of the grid.
    folder
        The directory of finished encodes and runs; by default the name of --out, or else of the grid, plus .sweep.
    received
        Write each run's received clip losslessly into this directory. The column `file` has its path from the
        directory of --out.
    """
    directory = folder or Path(f"{output.out or grid.name}.sweep")

    def compute_sweep() -> qoelab.network.Sweep:
        sweep = qoelab.network.sweep(
            grid, clips=clips, folder=directory, received=received, vmaf_model=vmaf_model, display=display, jobs=jobs
        )
        if received and output.out:
            table_directory = output.out.parent.resolve()
            sweep.runs["file"] = [_format_relative_path(Path(path), table_directory) for path in sweep.runs["file"]]
        return sweep

    output.run_and_write(compute_sweep, [grid, *(clips or ())])


def _format_relative_path(path: Path, directory: Path) -> str:
    """Format `path` relative to `directory`, or as an absolute path if it is on another drive."""
    if path.anchor != directory.anchor:
        return str(path)
    return path.relative_to(directory, walk_up=True).as_posix()


@app.command(name="playout")
def run_playout(
    scenario: Scenario = _options.DEFAULT_PLAYOUT_SCENARIO,
    /,
    *,
    buffers_ms: str = _DEFAULT_BUFFER_LIST,
    haptic_ms: float = _options.DEFAULT_HAPTIC_MS,
    loss: Loss = None,
    duration_s: Duration = None,
    seed: Seed = 0,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Compare buffering times for audio, video and haptic streams, under Tasaka's schemes BUF and MAB.

    Example: `qoe network playout tasaka --buffers-ms 20,40,60`

    Parameters
    ----------
    buffers_ms
        The buffering times, separated by commas.
    haptic_ms
        The buffering time of haptic streams under MAB.
    """
    buffer_values_ms = parse_number_list(buffers_ms, "--buffers-ms")
    output.run_and_write(
        lambda: qoelab.network.playout(
            scenario, buffers_ms=buffer_values_ms, haptic_ms=haptic_ms, loss=loss, duration_s=duration_s, seed=seed
        ),
        [scenario],
    )


@app.command(name="analyze")
def run_analyze(
    files: list[Path],
    /,
    *,
    buffer_ms: Annotated[float | None, _BUFFER] = None,
    clock_hz: float | None = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Compute loss, delay and jitter from Evalvid's dumps, an ns-2 trace or an RTP capture.

    Example: `qoe network analyze sd_a01 rd_a01 st_a01 --buffer-ms 100`

    Parameters
    ----------
    files
        A pcap or pcapng capture, an ns-2 trace or a bandwidth trace; or Evalvid's three files in any order.
    clock_hz
        The RTP clock rate of dynamic payload types; by default it is estimated from the arrival times.
    """
    output.run_and_write(lambda: qoelab.network.analyze(files, buffer_ms=buffer_ms, clock_hz=clock_hz), files)
