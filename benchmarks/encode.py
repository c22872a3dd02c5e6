"""The CRF search against bisection and ab-av1's algorithm, and the ladder against an exhaustive grid, in CPU time.

Usage: python benchmarks/encode.py [CLIP...]. The directory QOELAB_CLIPS holds the files in `CLIPS`, from the Debian
packages opencv-doc, python3-imageio and forensics-samples-files, and which did not shape the method. Each encode and
each score is computed once, and its CPU time is charged to every method that requests it. VMAF is at the clip's size.
"""

import itertools
import os
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
from measure import measure_cpu_time, print_table
from scipy.interpolate import PchipInterpolator

from qoelab import video
from qoelab.core.io.encoder import EncoderConfig, write_video
from qoelab.encode._algorithms.crf_search import create_search_space, plan_sampled_search, plan_search
from qoelab.encode._algorithms.hull import select_default_heights
from qoelab.encode._algorithms.ladder import plan_ladder
from qoelab.encode._algorithms.plans import Measurement, Request, run_plan
from qoelab.encode._algorithms.surface import Domain
from qoelab.encode._api.job import JobConfig, open_job
from qoelab.encode._options import CODECS, ESTIMATE_FRAME_STEP, METRICS, resolve_presets, resolve_target
from qoelab.encode._readers.source import read_source
from qoelab.encode._storage.encodes import write_encode
from qoelab.encode._storage.samples import write_excerpt
from qoelab.encode._storage.tasks import run_task
from qoelab.video._shared import RawFormat, build_measurement_config, open_clip

#: The file, height, frames, VMAF targets of x264, and VMAF targets of the other encoders.
CLIPS = {
    "cup": ("cup.mp4", 240, range(60, 109), (85, 93, 95), (85, 93)),
    "box": ("box.mp4", 240, range(200, 249), (85, 93, 95), (93, 95)),
    "megamind": ("Megamind.avi", 264, range(80, 129), (85, 93, 95), (85, 95)),
    "cockatoo": ("cockatoo.mp4", 360, range(100, 135), (85, 93, 95), ()),
    "street": ("vtest.avi", 120, range(600), (93,), ()),
    "phone": ("VID_20191220_170832.mp4", 1080, range(10, 24), (93,), ()),
}
H264 = CODECS["h264"]
GRID_CRFS = range(18, 43, 3)
LEVELS = np.linspace(45, 95, 6)
TOLERANCE = 0.5
#: The range that ab-av1 searches with x264. It scores one sample of this duration on a longer title.
BASELINE_CRF_RANGE = (10, 46)
AB_AV1_SAMPLE_S = 20


class CpuMeter:
    """Runs plans on one job, and computes the CPU time that each would take alone."""

    def __init__(self, job):
        self.job = job
        self.file_times_s = {}
        self.excerpt_time_s = measure_cpu_time(lambda: job.create_task(Request(H264, job.source.height, 25, True)))[1]

    def measure_task(self, request, task):
        if task.encode_path not in self.file_times_s:
            _, self.file_times_s[task.encode_path] = measure_cpu_time(
                partial(write_encode, task.source, task.settings, task.encode_path)
            )
        (bitrate_kbps, scores), scoring_s = measure_cpu_time(partial(run_task, task, 1))
        self.file_times_s.setdefault(task.scores_path, scoring_s)
        return Measurement(request, bitrate_kbps, scores.mean())

    def measure_request(self, request):
        return self.measure_task(request, self.job.create_task(request))

    def run_plan(self, plan, create_task=None):
        """Return the outcome of `plan`, its number of encodes, and its CPU time including that of planning."""
        tasks = []
        measuring_times_s = []

        def measure_batch(requests):
            batch = list(map(create_task or self.job.create_task, requests))
            tasks.extend(batch)
            measurements, batch_s = measure_cpu_time(lambda: list(map(self.measure_task, requests, batch, strict=True)))
            measuring_times_s.append(batch_s)
            return measurements

        outcome, total_s = measure_cpu_time(lambda: run_plan(plan, measure_batch))
        encode_paths = {task.encode_path for task in tasks}
        file_s = sum(self.file_times_s[path] for path in encode_paths | {task.scores_path for task in tasks})
        excerpt_s = self.excerpt_time_s * any(task.source is not self.job.source for task in tasks)
        return outcome, len(encode_paths), total_s - sum(measuring_times_s) + file_s + excerpt_s


def plan_baseline(select_crf, height, vmaf):
    """Probe the middle of the range, and then wherever `select_crf` says, until a probe is within the tolerance."""
    lower = upper = None
    crf = np.mean(BASELINE_CRF_RANGE)
    tried_crfs = []
    while (crf := H264.round_crf(crf)) not in tried_crfs:
        tried_crfs.append(crf)
        (probe,) = yield [Request(H264, height, crf)]
        if 0 <= probe.quality - vmaf <= TOLERANCE:
            return probe
        lower, upper = (probe, upper) if probe.quality > vmaf else (lower, probe)
        crf = select_crf(lower, upper, vmaf, len(tried_crfs))
    return lower or upper


def select_bisection_crf(lower, upper, vmaf, probe_count):
    return ((lower.crf if lower else BASELINE_CRF_RANGE[0]) + (upper.crf if upper else BASELINE_CRF_RANGE[1])) / 2


def select_ab_av1_crf(lower, upper, vmaf, probe_count):
    """Probe 20 % or 80 % of the range, then its end, and interpolate linearly once the target is bracketed."""
    if lower and upper:
        crf = np.interp(vmaf, [upper.quality, lower.quality], [upper.crf, lower.crf])
        return min(max(crf, lower.crf + H264.crf_step), upper.crf - H264.crf_step)
    fraction = 0.8 if probe_count == 1 else 1
    return np.interp(fraction if lower else 1 - fraction, [0, 1], BASELINE_CRF_RANGE)


def run_ab_av1(meter, vmaf):
    """On a long title, search one sample and then encode the title, which ab-av1 does not score."""
    source = meter.job.source
    plan = plan_baseline(select_ab_av1_crf, source.height, vmaf)
    if not meter.job.sample_indices:
        return meter.run_plan(plan)
    frame_count = round(AB_AV1_SAMPLE_S * source.frame_rate)
    start = (source.frame_count - frame_count) // 2
    sample = write_excerpt(source, list(range(start, start + frame_count)), meter.job.directory / "middle.mp4")
    best, encode_count, cpu_s = meter.run_plan(
        plan, lambda request: replace(meter.job.create_task(request), source=sample)
    )
    final = meter.measure_request(best.request)
    final_s = meter.file_times_s[meter.job.create_task(best.request).encode_path]
    return final, encode_count + 1, cpu_s - meter.excerpt_time_s + final_s


def run_search(meter, codec, vmaf):
    target = resolve_target({"vmaf": vmaf})
    height = meter.job.source.height
    plan = plan_sampled_search if meter.job.sample_indices else plan_search
    outcome, encode_count, cpu_s = meter.run_plan(plan(create_search_space(codec, height, height, target), target))
    return outcome.best, encode_count, cpu_s


def benchmark_search(meter, h264_targets, other_targets):
    runs = {}
    for vmaf in h264_targets:
        runs["qoelab h264", vmaf] = run_search(meter, H264, vmaf)
        runs["bisection", vmaf] = meter.run_plan(plan_baseline(select_bisection_crf, meter.job.source.height, vmaf))
        runs["ab-av1", vmaf] = run_ab_av1(meter, vmaf)
    for name, vmaf in itertools.product(("h265", "vp9", "av1"), other_targets):
        runs[f"qoelab {name}", vmaf] = run_search(meter, CODECS[name], vmaf)
    return [
        {"method": method, "target": vmaf, "vmaf": best.quality, "encodes": encode_count, "CPU s": cpu_s}
        for (method, vmaf), (best, encode_count, cpu_s) in runs.items()
    ]


def plan_grid(heights):
    return (yield [Request(H264, height, crf) for height in heights for crf in GRID_CRFS])


def compute_loss_percent(points, grid):
    """Compute the mean excess rate of `points` over the grid's interpolated hull, where that covers their VMAF."""
    hull_rates = []
    for curve in itertools.batched(grid, len(GRID_CRFS), strict=True):
        qualities, indices = np.unique([point.quality for point in curve], return_index=True)
        log_rates = np.log([curve[index].bitrate_kbps for index in indices])
        hull_rates.append(
            PchipInterpolator(qualities, log_rates, extrapolate=False)([point.quality for point in points])
        )
    return 100 * np.expm1(np.nanmean(np.log([point.bitrate_kbps for point in points]) - np.fmin.reduce(hull_rates)))


def benchmark_ladder(meter):
    source = meter.job.source
    domain = Domain(H264, tuple(select_default_heights(source.width, source.height)), source.height)
    grid, _, grid_s = meter.run_plan(plan_grid(domain.heights))
    rows = []
    for method in ("hull", "verified"):
        outcome, encode_count, cpu_s = meter.run_plan(plan_ladder(domain, LEVELS, is_estimate=method == "hull"))
        points = [meter.measure_request(rung.request._replace(is_estimate=False)) for rung in outcome.rungs]
        errors = [abs(point.quality - rung.quality) for point, rung in zip(points, outcome.rungs, strict=True)]
        row = {"method": method, "encodes": encode_count, "CPU s": cpu_s, "grid s": grid_s, "fraction": cpu_s / grid_s}
        rows.append(
            row | {"loss %": compute_loss_percent(points, grid), "VMAF error": max(errors), "rungs": len(points)}
        )
    return rows


def run_libvmaf_filter(reference_path, distorted_path):
    """Decode both files straight into FFmpeg's filter, on one thread."""
    with av.open(distorted_path) as distorted, av.open(reference_path) as reference:
        graph = av.filter.Graph()
        graph.threads = 1
        scorer = graph.add("libvmaf")
        for index, container in enumerate((distorted, reference)):
            container.streams.video[0].cctx.thread_count = 1
            graph.add_buffer(template=container.streams.video[0]).link_to(scorer, 0, index)
        scorer.link_to(graph.add("buffersink"))
        graph.configure()
        for frames in zip(distorted.decode(video=0), reference.decode(video=0), strict=True):
            for index, frame in enumerate(frames):
                graph.vpush(frame, index)
            with suppress(av.BlockingIOError):
                graph.vpull()
        graph.vpush(None, -1)
        with suppress(av.EOFError):
            while True:
                graph.vpull()


def benchmark_vmaf(job):
    paths = job.source.path, job.create_task(Request(H264, job.source.height, 27)).encode_path
    compare = partial(video.compare, *paths, metrics="vmaf", display="native", jobs=1)
    times_s = [
        (measure_cpu_time(compare)[1], measure_cpu_time(partial(run_libvmaf_filter, *paths))[1]) for _ in range(3)
    ]
    qoelab_s, filter_s = np.min(times_s, axis=0)
    return [{"qoe video s": qoelab_s, "libvmaf filter s": filter_s, "ratio": qoelab_s / filter_s}]


def write_source(path, height, indices, directory):
    """Write part of a clip at `height` as an uncompressed file."""
    with ExitStack() as stack:
        clip = open_clip(path, "source", RawFormat(), 1, stack)
        width = 2 * round(clip.size[0] * height / clip.size[1] / 2)
        frames = itertools.islice(clip.decoded_frames, indices.start, indices.stop)
        scaled_frames = (frame.reformat(width, height, "yuv420p", interpolation="LANCZOS") for frame in frames)
        write_video(
            directory / "source.y4m",
            "yuv4mpegpipe",
            EncoderConfig("rawvideo", Fraction(round(clip.fps))),
            scaled_frames,
        )
    return read_source(directory / "source.y4m", RawFormat(), [])


def benchmark_clip(name, clip_directory):
    file_name, height, indices, h264_targets, other_targets = CLIPS[name]
    config = JobConfig(
        presets=resolve_presets(list(CODECS.values()), None),
        metric=METRICS["vmaf"],
        measurement=build_measurement_config(display="native"),
        keyframe_interval_s=2,
        cache=None,
        jobs=1,
    )
    with tempfile.TemporaryDirectory() as directory:
        source = write_source(clip_directory / file_name, height, indices, Path(directory))
        with open_job(source, config) as job:
            meter = CpuMeter(job)
            tables = {"search": benchmark_search(meter, h264_targets, other_targets)}
            job.config = replace(config, estimate_frame_step=ESTIMATE_FRAME_STEP)
            tables["ladder"] = benchmark_ladder(meter)
            if not other_targets and not job.sample_indices:
                tables["vmaf"] = benchmark_vmaf(job)
    return {key: pd.DataFrame(rows).assign(clip=name) for key, rows in tables.items()}


def main():
    if "QOELAB_CLIPS" not in os.environ:
        print("Skipped: QOELAB_CLIPS names no directory of clips.")
        return
    results = []
    for name in sys.argv[1:] or CLIPS:
        results.append(benchmark_clip(name, Path(os.environ["QOELAB_CLIPS"])))
        for table in results[-1].values():
            print_table(table)
    searches = pd.concat(result["search"] for result in results).eval("below = vmaf < target")
    print_table(searches.groupby("method", as_index=False).agg({"encodes": "mean", "CPU s": "sum", "below": "sum"}))
    ladders = pd.concat(result["ladder"] for result in results).groupby("method", as_index=False)
    print_table(ladders.agg({"CPU s": "sum", "grid s": "sum", "fraction": "mean", "loss %": ["mean", "max"]}))


if __name__ == "__main__":
    main()
