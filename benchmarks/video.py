"""Video metrics against their peers at 1080p on one thread; two cores against one; and the memory of a long clip.

Usage: python benchmarks/video.py [kernels] [files] [ffmpeg] [memory]. It needs QOELAB_SHARED. `kernels` needs
`pip install opencv-python-headless scikit-image`, and `ffmpeg` that program.
"""

import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from measure import limit_threads, measure_command, measure_cpu_time, measure_process, measure_wall_time, print_table
from scipy import fft, ndimage

from qoelab import video

DATA_DIRECTORY = Path(os.environ["QOELAB_SHARED"]) / "data/video"
CLIP_PATHS = DATA_DIRECTORY / "hd1080_bunny.mp4", DATA_DIRECTORY / "distorted/hd1080_bunny_crf36.mp4"
CLIP_DURATION_S = 2
WIDTH = 1920
HEIGHT = 1080
FRAME_COUNT = 20
METRICS_WITHOUT_VMAF = "psnr,ssim,ms_ssim,vqm,vqm_dct,siti"


class Workload(NamedTuple):
    """A function to time, and the number of frame pairs that it processes."""

    run: Callable[[], object]
    pair_count: int = FRAME_COUNT


def decode_frames(path):
    with av.open(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        yield from container.decode(video=0)


def split_planes(frames):
    """Return contiguous Y, Cb and Cr stacks."""
    packed = np.array([frame.to_ndarray() for frame in frames])
    chroma = packed[:, HEIGHT:].reshape(-1, 2, HEIGHT // 2, WIDTH // 2)
    return tuple(map(np.ascontiguousarray, (packed[:, :HEIGHT], chroma[:, 0], chroma[:, 1])))


def compute_opencv_ssim(reference, distorted):
    import cv2

    x = reference.astype(np.float32)
    y = distorted.astype(np.float32)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = (
        cv2.GaussianBlur(plane, (11, 11), 1.5) for plane in (x, y, x * x, y * y, x * y)
    )
    cross_term = mean_x * mean_y
    power = mean_x * mean_x + mean_y * mean_y
    numerator = (2 * cross_term + 6.5025) * (2 * (mean_xy - cross_term) + 58.5225)
    denominator = (power + 6.5025) * (mean_xx + mean_yy - power + 58.5225)
    return np.mean((numerator / denominator)[5:-5, 5:-5])


def compute_skimage_ssim(reference, distorted):
    from skimage.metrics import structural_similarity

    return structural_similarity(
        reference, distorted, gaussian_weights=True, sigma=1.5, use_sample_covariance=False, data_range=255
    )


def compute_opencv_siti(current, previous):
    import cv2

    gradients = cv2.Sobel(current, cv2.CV_32F, 0, 1), cv2.Sobel(current, cv2.CV_32F, 1, 0)
    return cv2.meanStdDev(cv2.magnitude(*gradients)), cv2.meanStdDev(cv2.subtract(current, previous, dtype=cv2.CV_16S))


def compute_scipy_block_dcts(*planes):
    return [fft.dctn(plane.reshape(HEIGHT // 8, 8, WIDTH // 8, 8) * 1.0, axes=(1, 3)) for plane in planes]


def compute_libvmaf_ms_ssim(clips):
    graph = av.filter.Graph()
    scorer = graph.add("libvmaf", model="", feature="name=float_ms_ssim")
    for input_index in range(2):
        source = graph.add_buffer(width=WIDTH, height=HEIGHT, format="yuv420p", time_base=Fraction(1, 25))
        source.link_to(scorer, 0, input_index)
    scorer.link_to(graph.add("buffersink"))
    graph.configure()
    for frame_index, frames in enumerate(zip(*clips, strict=True)):
        for input_index, frame in enumerate(frames):
            frame.pts = frame_index
            graph.vpush(frame, input_index)
        graph.vpull()


def compute_numpy_ntia_features(luma):
    """Compute one clip's luma features for one time slice, which is the bulk of a plain NumPy implementation."""
    luma = luma.astype(float)
    distances = np.arange(-6, 7)
    slope = distances * np.exp(-(distances**2) / 8) * 0.0789521
    dx, dy = (
        np.abs(ndimage.correlate1d(ndimage.correlate1d(luma, slope, axis), np.ones(13), 3 - axis)) for axis in (2, 1)
    )
    magnitude = np.sqrt(dx * dx + dy * dy)
    is_axial = np.minimum(dx, dy) < np.tan(0.225) * np.maximum(dx, dy)

    def split_blocks(values, side):
        return values[:, 12:1068, 23:1895].reshape(len(values), -1, side, 1872 // side, side)

    edge_masks = (magnitude > 20) & is_axial, (magnitude > 20) & ~is_axial
    means = [split_blocks(magnitude * mask, 8).mean(axis=(0, 2, 4)) for mask in edge_masks]
    block_sets = split_blocks(magnitude, 8), split_blocks(luma, 4), split_blocks(np.abs(np.diff(luma, axis=0)), 4)
    return means, [blocks.std(axis=(0, 2, 4)) for blocks in block_sets]


def benchmark_kernels():
    if not (find_spec("cv2") and find_spec("skimage")):
        print("Skipped: OpenCV and scikit-image are not installed.")
        return
    import cv2

    cv2.setNumThreads(1)
    clips = [list(itertools.islice(decode_frames(path), FRAME_COUNT)) for path in CLIP_PATHS]
    planes = [split_planes(frames) for frames in clips]
    reference, distorted = (luma for luma, *_ in planes)

    def map_pairs(function, pair_count=FRAME_COUNT):
        return Workload(
            lambda: list(map(function, reference[:pair_count], distorted[:pair_count], strict=True)), pair_count
        )

    libvmaf_ms_ssim = Workload(partial(compute_libvmaf_ms_ssim, [frames[:3] for frames in clips]), 3)
    numpy_ntia = Workload(lambda: [compute_numpy_ntia_features(luma[:5]) for luma in (reference, distorted)], 5)
    comparisons = [
        ("PSNR", "OpenCV", map_pairs(video.psnr), map_pairs(cv2.PSNR)),
        ("SSIM", "OpenCV, float32", map_pairs(video.ssim), map_pairs(compute_opencv_ssim)),
        ("SSIM", "scikit-image", map_pairs(video.ssim), map_pairs(compute_skimage_ssim, 3)),
        ("MS-SSIM", "libvmaf", map_pairs(video.ms_ssim), libvmaf_ms_ssim),
        ("NTIA VQM", "NumPy", Workload(partial(video.vqm, *planes, fps=25)), numpy_ntia),
        ("DCT VQM", "SciPy's DCT alone", map_pairs(video.vqm_dct), map_pairs(compute_scipy_block_dcts, 5)),
        ("SI and TI", "OpenCV", Workload(partial(video.siti, reference)), map_pairs(compute_opencv_siti)),
    ]
    rows = []
    for metric, peer, *workloads in comparisons:
        repeat_count = 30 if metric == "PSNR" else 4
        rate, peer_rate = (
            workload.pair_count / measure_cpu_time(workload.run, repeat_count)[1] for workload in workloads
        )
        rows.append(
            {"metric": metric, "peer": peer, "qoelab /s": rate, "peer /s": peer_rate, "ratio": rate / peer_rate}
        )
    print_table(rows)


def benchmark_files():
    _, decoding_s = measure_cpu_time(lambda: [sum(1 for _ in decode_frames(path)) for path in CLIP_PATHS], 5)
    rows = []
    for metrics in ("psnr", "psnr,ssim", METRICS_WITHOUT_VMAF, "vmaf"):
        compare_clips = partial(video.compare, *CLIP_PATHS, metrics=metrics)
        _, cpu_s = measure_cpu_time(partial(compare_clips, jobs=1), 4)
        one_core_s, two_cores_s = (measure_wall_time(partial(compare_clips, jobs=jobs), 4) for jobs in (1, 2))
        command_s, _ = measure_command("-m", "qoelab", "video", *CLIP_PATHS, "--metrics", metrics)
        rows.append(
            {
                "metrics": metrics,
                "CPU s": cpu_s,
                "over decoding": cpu_s / decoding_s,
                "two cores over one": one_core_s / two_cores_s,
                "command s": command_s,
            }
        )
    print_table(rows)


def write_looped_clip(source_path, output_path, loop_count):
    """Repeat the packets of a clip without encoding them again."""
    with av.open(output_path, "w") as output:
        for loop_index in range(loop_count):
            with av.open(source_path) as source:
                source_stream = source.streams.video[0]
                output_stream = output.streams[0] if loop_index else output.add_stream_from_template(source_stream)
                for packet in source.demux(source_stream):
                    if packet.size:
                        packet.pts += loop_index * source_stream.duration
                        packet.dts += loop_index * source_stream.duration
                        packet.stream = output_stream
                        output.mux(packet)


def benchmark_ffmpeg():
    """Compare the CPU time of the command's PSNR with that of FFmpeg's filter."""
    if shutil.which("ffmpeg") is None:
        print("Skipped: ffmpeg is not installed.")
        return
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        reference, distorted = looped_paths = [Path(directory) / path.name for path in CLIP_PATHS]
        commands = (
            (sys.executable, "-m", "qoelab", "video", reference, distorted, "--metrics", "psnr"),
            ("ffmpeg", "-i", distorted, "-i", reference, "-lavfi", "psnr", "-f", "null", "-"),
        )
        for duration_s, repeat_count in ((2, 3), (40, 1)):
            for source_path, looped_path in zip(CLIP_PATHS, looped_paths, strict=True):
                write_looped_clip(source_path, looped_path, duration_s // CLIP_DURATION_S)
            cpu_s, peer_s = (min(measure_process(*command).cpu_s for _ in range(repeat_count)) for command in commands)
            rows.append({"clip s": duration_s, "CPU s": cpu_s, "over FFmpeg": cpu_s / peer_s})
    print_table(rows)


def benchmark_memory():
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        looped_paths = [Path(directory) / path.name for path in CLIP_PATHS]
        for duration_s, metrics in ((10, METRICS_WITHOUT_VMAF), (100, METRICS_WITHOUT_VMAF), (10, None)):
            for source_path, looped_path in zip(CLIP_PATHS, looped_paths, strict=True):
                write_looped_clip(source_path, looped_path, duration_s // CLIP_DURATION_S)
            options = ["--metrics", metrics] if metrics else []
            command_s, peak_mb = measure_command("-m", "qoelab", "video", *looped_paths, *options)
            rows.append({"clip s": duration_s, "metrics": metrics or "all", "command s": command_s, "peak MB": peak_mb})
    print_table(rows)


BENCHMARKS = {
    "kernels": benchmark_kernels,
    "files": benchmark_files,
    "ffmpeg": benchmark_ffmpeg,
    "memory": benchmark_memory,
}

if __name__ == "__main__":
    with limit_threads():
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name]()
