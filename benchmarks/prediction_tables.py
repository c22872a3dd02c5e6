"""The tables of the prediction benchmark.

The reference and design tables shaped the default model. The held-out tables must never inform it: they come from
other data sets and other simulations.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import held_out_simulations
import numpy as np
import pandas as pd
import prediction_simulations as simulations

from qoelab import predict

SHARED_DIRECTORY = Path(os.environ["QOELAB_SHARED"]).absolute() if os.environ.get("QOELAB_SHARED") else None
TABLES_DIRECTORY = Path(os.environ["QOELAB_TABLES"]).absolute() if os.environ.get("QOELAB_TABLES") else None
FOLD_COUNT = 5
SESSION_FEATURES = (
    "codec initial_delay_s stall_count stall_total_s since_last_stall_s bitrate_mean_kbps height_mean fps_mean "
    "switch_count psnr_mean vmaf_mean vmaf_min vmaf_last vmaf_drop_total"
)
METRIC_FEATURES = "psnr ssim msssim vif0 adm2 vmaf"
PERCENT_SCALE = (0, 100)


@dataclass(frozen=True)
class PredictionTask:
    """A table with the columns `mos` and `fold`, and the roles of its other columns."""

    name: str
    frame: pd.DataFrame
    features: list[str]
    group_column: str
    scale: tuple[float, float] = (1, 5)

    def fit_default_model(self, *, jobs: int | None = None) -> predict.Fit:
        """Fit the default model on the task's folds."""
        return self.fit_model("auto", jobs=jobs)

    def fit_model(self, model: str, *, jobs: int | None = None) -> predict.Fit:
        """Fit the named `model` on the task's folds."""
        return predict.fit(
            self.frame,
            target="mos",
            scale=self.scale,
            features=self.features,
            group=self.group_column,
            folds="fold",
            model=model,
            jobs=jobs,
        )


def load_reference_tasks() -> Iterator[PredictionTask]:
    """Load nine public data sets with their fixed folds."""
    return _load_indexed_tasks(SHARED_DIRECTORY / "expected/predict/tasks.csv", SHARED_DIRECTORY / "data/predict")


def load_design_tasks() -> Iterator[PredictionTask]:
    """Load other rows, features, targets and groups of the reference data sets, and two questionnaires."""
    encodes = _read_shared_table("predict/avt_uhd1.csv")
    for tests, features in (
        ("2", "codec bitrate_kbps height vmaf adm2"),
        ("1|4", "fps height vif0 msssim"),
        ("1|4", METRIC_FEATURES),
        ("1|2", "psnr ssim vif0 adm2 niqe"),
        ("3|4", "codec bitrate_kbps height fps"),
        ("2|4", "bitrate_kbps psnr ssim msssim"),
    ):
        name = f"avt {tests}: {' '.join(features.split()[:2])}"
        yield _create_task(name, encodes[encodes["test"].str.contains(tests)], features, "content")

    sessions = _read_shared_table("predict/waterloo_sqoe4.csv")
    features = "codec initial_delay_s stall_total_s since_last_stall_s vmaf_mean vmaf_last height_mean"
    yield _create_task("sqoe4, hdtv", sessions.query("device == 'hdtv'"), features, "content", PERCENT_SCALE)
    yield _create_task("sqoe4, phone", sessions.query("device == 'phone'"), SESSION_FEATURES, "content", PERCENT_SCALE)
    features = "device stall_count bitrate_mean_kbps vmaf_min"
    yield _create_task("sqoe4, by rule", sessions[::3], features, "abr", PERCENT_SCALE)
    sessions = _read_shared_table("predict/p1203.csv")
    features = "device stall_count initial_delay_s bitrate_mean_kbps height_min switch_count"
    yield _create_task("p1203, few features", sessions, features, "content")
    features = "device stall_count stall_total_s since_last_stall_s bitrate_geomean_kbps height_mean fps_mean"
    yield _create_task("p1203, by condition", sessions, features, "condition")
    sessions = _read_shared_table("predict/waterloo_sqoe1.csv")
    features = "stall_total_s initial_delay_s vmaf_mean ssim_mean"
    yield _create_task("sqoe1, few features", sessions, features, "content", PERCENT_SCALE)
    features = "stall_total_s initial_delay_s psnr_mean ssim_mean vqm_mean ssimplus_mean vmaf_mean"
    yield _create_task("sqoe1, 12 contents", sessions[:108], features, "content", PERCENT_SCALE)

    votes = _read_shared_table("predict/poqemon.csv")
    features = "buffering_ms buffering_count bitrate_kbps network"
    yield _create_task("poqemon, start-up vote", votes.assign(mos=votes["begin_score"])[::2], features, "user")
    features = "audio_rate audio_loss dropped_frames buffering_ms"
    yield _create_task("poqemon, audio vote", votes.assign(mos=votes["audio_score"])[1::2], features, "user")
    features = "fps qp video_loss_pct"
    yield _create_task("inrs, video only", _read_shared_table("predict/inrs_audiovisual.csv"), features, "encoding")
    features = "height fps dropped_frames audio_rate"
    yield _create_task("lissi, half", _read_shared_table("predict/lissi_lab.csv")[::2], features, "content")
    features = "initial_delay_ms stall_ratio stall_count play_rate_kbps rtt_ms"
    yield _create_task("huawei, formula", _read_shared_table("predict/huawei_vmos.csv")[::8], features, "block")

    crossings = _read_shared_table("sem/vr_crossing.csv").rename(columns={"trust1": "mos"})
    features = "display traffic safety1 safety2 understand1 ueqs1"
    yield _create_task("vr crossing, trust", crossings, features, "subject", (0, 5))
    soundscapes = _read_shared_table("sem/soundscape_isd.csv")
    calmness = soundscapes.rename(columns={"calm": "mos"})[::4].dropna(subset="laeq_db")
    yield _create_task("soundscape, calm", calmness, "laeq_db ssi01 ssi02 ssi03 ssi04", "location")
    features = "region laeq_db pleasant chaotic vibrant calm annoying monotonous who01 who02"
    yield _create_task("soundscape, gaps", soundscapes.rename(columns={"sss01": "mos"})[1::9], features, "location")


def simulate_study_task(content_count: int, seed: int = 0) -> PredictionTask:
    """Simulate a streaming study with 16 conditions for each content."""
    study = predict.simulate(contents=content_count, conditions=16, seed=seed)
    return _create_task(
        f"streaming {content_count}x16", study, "codec height bitrate_kbps stall_s vmaf psnr", "content"
    )


def simulate_design_tasks() -> Iterator[PredictionTask]:
    """Simulate studies of five kinds."""
    yield simulate_study_task(10, seed=11)
    yield simulate_study_task(15, seed=12)
    yield from _simulate_tasks(
        1,
        {
            simulations.simulate_metrics: [(12, 144, 4), (12, 360, 6), (8, 96, 3), (14, 210, 5), (30, 240, 6)],
            simulations.simulate_random_response: [
                (10, 60, 3),
                (12, 180, 6),
                (15, 450, 13),
                (40, 200, 20),
                (20, 300, 8, 20, 0.1),
                (30, 450, 6, 1),
                (25, 1200, 8),
            ],
            simulations.simulate_calls: [(12, 180), (8, 64)],
            simulations.simulate_headset_votes: [(25, 400), (12, 150)],
        },
    )


def load_other_design_tasks() -> Iterator[PredictionTask]:
    """Load data sets other than the reference data sets."""
    encodes = _read_shared_table("ratings/metrics_avt_nvc.csv")
    encodes = encodes.join(encodes["stimulus"].str.extract(r"(?P<content>\w+)_(?P<codec>\w+)_\d+x(?P<height>\d+)"))
    encodes = encodes.astype({"height": int})
    yield _create_task("avt nvc, metrics", encodes, "psnr ssim vmaf lpips", "content")
    yield _create_task("avt nvc, settings", encodes, "codec height psnr ssim lpips", "content")

    encodes = _average_votes("ratings/nflx_public.csv", ["content", "stimulus"])
    encodes = encodes.join(encodes["stimulus"].str.extract(r"_(?P<height>\d+)_(?P<kbps>\d+)$").astype(float))
    yield _create_task("netflix", encodes.dropna(), "height kbps", "content")
    clips = _average_votes("ratings/vqeg_hd3.csv", ["content", "stimulus"])
    yield _create_task("vqeg hd3", clips.assign(system=clips["stimulus"].str.split("_").str[2]), "system", "content")
    clips = _read_shared_table("analysis/hdr_vdc_bright_published.csv").rename(columns={"jod": "mos"})
    clips = clips.join(clips["item"].str.extract(r"(?P<level>.)_\d+x(?P<height>\d+)_(?P<distance>\w+)")).dropna()
    yield _create_task("hdr-vdc", clips.astype({"height": int}), "level height distance", "content", (0, 11))

    votes = _read_shared_table("analysis/mushra_speech_codec.csv").rename(columns={"score": "mos"})[::4]
    votes = votes.assign(system=votes["condition"], corpus=votes["content"].str[:3])
    yield _create_task("mushra", votes, "system corpus", "subject", PERCENT_SCALE)
    samples = _average_votes("ratings/vcc2020_crowd_en.csv", ["content", "stimulus"])
    other_panel = _average_votes("ratings/vcc2020_crowd_ja.csv", ["stimulus"]).set_index("stimulus")["mos"]
    samples = samples.join(samples["stimulus"].str.extract(r"_(?P<task>\w+)-(?P<voice>\w{4})_(?P<speaker>\w{4})_"))
    samples = samples.assign(other_panel=samples["stimulus"].map(other_panel)).dropna()[::13]
    yield _create_task("voice conversion", samples, "task voice speaker other_panel", "content")

    drives = _read_shared_table("sem/remote_driving.csv")
    features = "interface requests tlx1 tlx2 tlx3 tlx4 tlx5 tlx6"
    usability = drives[["sus1", "sus3", "sus5", "sus7", "sus9"]].mean(axis=1)
    yield _create_task("remote driving, usability", drives.assign(mos=usability), features, "subject")
    features = "interface requests sus1 sus2 sus3 sus4 sus8 aoa1 aoa2 aoa3"
    yield _create_task("remote driving, frustration", drives.assign(mos=drives["tlx6"]), features, "subject", (1, 20))
    customers = _read_shared_table("sem/ecsi_mobi.csv")
    features = " ".join(customers.filter(regex="PER|IMAG"))
    satisfaction = customers.filter(like="CUSA").mean(axis=1)
    yield _create_task("mobile customers", customers.assign(mos=satisfaction), features, "subject", (1, 10))


def load_design_views() -> Iterator[PredictionTask]:
    """Load further rows, features, targets and groups of the reference data sets."""
    encodes = _read_shared_table("predict/avt_uhd1.csv")
    yield _create_task("avt 1|3", encodes[encodes["test"].str.contains("1|3")], METRIC_FEATURES, "content")
    yield _create_task("avt 4", encodes.query("test == 'test4'"), "fps height bitrate_kbps psnr adm2", "content")
    yield _create_task("avt, half", encodes[1::2], "codec height psnr msssim vif0 niqe", "content")
    sessions = _read_shared_table("predict/waterloo_sqoe4.csv").query("device == 'uhdtv'")
    yield _create_task("sqoe4, uhdtv", sessions, SESSION_FEATURES, "content", PERCENT_SCALE)
    features = "stall_count stall_total_s bitrate_mean_kbps psnr_mean"
    yield _create_task("sqoe1, psnr", _read_shared_table("predict/waterloo_sqoe1.csv"), features, "content", (0, 100))
    features = "initial_delay_s stall_total_s bitrate_min_kbps bitrate_last10_kbps height_mean duration_s"
    yield _create_task(
        "p1203, pc", _read_shared_table("predict/p1203.csv").query("device == 'pc'"), features, "content"
    )
    votes = _read_shared_table("predict/poqemon.csv")[::3]
    features = "height bitrate_kbps fps dropped_frames buffering_count operator"
    yield _create_task("poqemon, video vote", votes.assign(mos=votes["video_score"]), features, "user")
    features = "genre complexity caching_ms bitrate_kbps fps audio_loss"
    yield _create_task("lissi, by user", _read_shared_table("predict/lissi_lab.csv"), features, "user")


def simulate_other_design_tasks() -> Iterator[PredictionTask]:
    """Simulate studies of five other kinds."""
    yield from _simulate_tasks(
        2,
        {
            simulations.simulate_images: [(12, 120), (12, 360), (25, 250)],
            simulations.simulate_telephony: [(8, 80), (20, 400)],
            simulations.simulate_page_loads: [(15, 150), (40, 600)],
            simulations.simulate_sessions: [(12, 144), (10, 450), (30, 1200)],
            simulations.simulate_games: [(12, 180), (16, 480)],
        },
    )


def load_unseen_tasks() -> Iterator[PredictionTask]:
    """Load the real tables that tasks.csv in QOELAB_TABLES lists, with their fixed folds."""
    return _load_indexed_tasks(TABLES_DIRECTORY / "tasks.csv", TABLES_DIRECTORY)


def simulate_unseen_tasks() -> Iterator[PredictionTask]:
    """Simulate studies of five kinds that did not shape the default model."""
    yield from _simulate_tasks(
        3,
        {
            held_out_simulations.simulate_point_clouds: [(6, 90), (9, 225), (20, 300)],
            held_out_simulations.simulate_music_codecs: [(8, 96), (12, 216), (24, 192)],
            held_out_simulations.simulate_conferences: [(10, 120), (15, 450)],
            held_out_simulations.simulate_touch_votes: [(14, 210), (30, 600)],
            held_out_simulations.simulate_panoramas: [(6, 60), (11, 264)],
        },
    )


def _load_indexed_tasks(index_path: Path, table_directory: Path) -> Iterator[PredictionTask]:
    """Load each table that `index_path` lists in its columns task, file, features, group, scale_min and scale_max."""
    for row in pd.read_csv(index_path).itertuples():
        frame = pd.read_csv(table_directory / row.file)
        yield PredictionTask(row.task, frame, row.features.split(), row.group, (row.scale_min, row.scale_max))


def _simulate_tasks(seed: int, arguments_by_simulation: dict[Callable, list[tuple]]) -> Iterator[PredictionTask]:
    for simulate, argument_lists in arguments_by_simulation.items():
        for arguments in argument_lists:
            group_count, row_count = arguments[:2]
            frame = simulate(np.random.default_rng([seed, group_count, row_count]), *arguments)
            name = f"{simulate.__name__.removeprefix('simulate_')} {group_count}x{row_count // group_count}"
            yield _create_task(name, frame, " ".join(frame.columns.drop(["group", "mos"])), "group")


def _read_shared_table(relative_path: str) -> pd.DataFrame:
    return pd.read_csv(SHARED_DIRECTORY / "data" / relative_path)


def _average_votes(relative_path: str, key_columns: list[str]) -> pd.DataFrame:
    return _read_shared_table(relative_path).groupby(key_columns, as_index=False).agg(mos=("score", "mean"))


def _create_task(
    name: str, frame: pd.DataFrame, feature_names: str, group_column: str, scale: tuple[float, float] = (1, 5)
) -> PredictionTask:
    """Drop the rows of `frame` that have no target, and assign its groups to folds at random."""
    frame = frame.dropna(subset="mos").reset_index(drop=True)
    group_codes, groups = pd.factorize(frame[group_column])
    folds = np.random.default_rng(1).permutation(len(groups))[group_codes] % FOLD_COUNT
    return PredictionTask(name, frame.assign(fold=folds), feature_names.split(), group_column, scale)
