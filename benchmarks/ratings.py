"""Ratings: error and coverage in simulation, speed relative to sureal, growth with the input, and ten million votes.

Usage: python benchmarks/ratings.py [accuracy] [linking] [speed] [contrasts] [growth] [large].
The default is speed, contrasts and growth. Speed needs `pip install sureal`, and contrasts needs Rscript with
lmerTest and emmeans.
"""

import contextlib
import importlib.util
import io
import math
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from measure import limit_threads, measure_command, measure_cpu_time, print_table

from qoelab import ratings

#: The numbers of stimuli, of subjects, and of votes per stimulus.
ACCURACY_SIZES = [(300, 240, 8), (300, 30, 8), (300, 200, 3), (80, 24, 24), (40, 5, 5), (8, 30, 30)]
SPEED_SIZES = [(2000, 1000, 50), (1000, 100, 100), (80, 24, 24)]
#: The tests use lower seeds.
ACCURACY_SEEDS = range(1000, 1200)
TIMING_REPEATS = 5
#: The range that the second lab's gain is drawn from, the number of common stimuli, and each lab's subjects.
LINKING_CASES = [
    *((gains, 12, 24) for gains in [(0.6, 0.6), (0.8, 0.8), (1, 1)]),
    ((1, 1), 6, 24),
    *((gains, *size) for gains in [(0.5, 1.3), (0.5, 0.8), (1, 1)] for size in [(8, 18), (20, 30)]),
]
LINKING_SEEDS = range(5000, 5200)
LAB_OFFSET = 0.2
#: R is stopped after this many times the CPU time of `effects`, beyond its start-up. The small input has more time.
R_TIMEOUT_FACTOR = 4
MIN_R_TIMEOUT_S = 40
R_STARTUP_S = 5
#: The numbers of subjects and of contents, for about 5,000 and 50,000 votes.
CONTRAST_SIZES = [(28, 10), (139, 20)]
#: Prints the CPU seconds of the fit, the tests and the contrasts, without starting R and reading the file.
R_CONTRASTS = """
suppressMessages({library(lmerTest); library(emmeans)})
votes <- read.csv(commandArgs(TRUE)[1], colClasses = c(rep("factor", 4), "numeric"))
seconds <- system.time({
  fit <- lmer(score ~ codec * bitrate + (1 | subject) + (1 | subject:codec) + (1 | subject:bitrate) +
    (1 | subject:codec:bitrate) + (1 | subject:content) + (1 | content) + (1 | content:codec) +
    (1 | content:bitrate) + (1 | content:codec:bitrate), votes)
  anova(fit, type = 2)
  summary(pairs(emmeans(fit, "codec", lmer.df = "satterthwaite", lmerTest.limit = Inf)))
})
cat(seconds[[1]] + seconds[[2]])
"""


def measure_accuracy():
    """Print the RMSE of the scores and the coverage of their intervals."""
    rows = []
    for stimuli, subjects, votes in ACCURACY_SIZES:
        studies = [
            ratings.simulate(stimuli=stimuli, subjects=subjects, votes=votes, seed=seed) for seed in ACCURACY_SEEDS
        ]
        row = {"stimuli": stimuli, "subjects": subjects, "votes": votes}
        for method in ("auto", "mos", "p910"):
            errors, coverages = zip(*(evaluate_scores(study, method) for study in studies), strict=True)
            row |= {f"{method} RMSE": np.mean(errors), f"{method} coverage": np.mean(coverages)}
        rows.append(row)
    print_table(rows)


def evaluate_scores(study, method):
    """Return the RMSE and the coverage of `method` in one simulated study."""
    stimuli = ratings.scores(study.votes, method=method).stimuli
    qualities = study.stimuli["quality"]
    rmse = np.sqrt(np.mean((stimuli["score"] - qualities) ** 2))
    return rmse, qualities.between(stimuli["ci_low"], stimuli["ci_high"]).mean()


def measure_linking():
    """Print the coverage of linked scores, and their RMSE and that with the true gain, relative to an offset alone."""
    rows = []
    for gains, common_count, subject_count in LINKING_CASES:
        outcomes = pd.DataFrame(
            evaluate_link(np.random.default_rng(seed), gains, common_count, subject_count) for seed in LINKING_SEEDS
        ).mean()
        ratios = np.sqrt(outcomes[["linked", "true gain", "true line"]] / outcomes["offset"])
        setting = {"gain": "{} to {}".format(*gains), "common": common_count, "subjects": subject_count}
        rows.append({**setting, "offset RMSE": outcomes["offset"] ** 0.5, **ratios, "coverage": outcomes["coverage"]})
    print_table(rows)


def evaluate_link(rng, gains, common_count, subject_count, own_count=30):
    """Simulate two labs. Return the mean squared error of each way to link them, and the coverage of `scores`."""
    gain = rng.uniform(*gains)
    qualities = rng.uniform(1.5, 4.5, 2 * own_count + common_count)
    tables = []
    for lab, (lab_gain, offset) in enumerate([(1, 0), (gain, LAB_OFFSET)]):
        stimuli = np.r_[lab * own_count : (lab + 1) * own_count, 2 * own_count : len(qualities)].repeat(subject_count)
        subjects = np.arange(len(stimuli)) % subject_count
        noise = rng.normal(0, 0.3, subject_count)[subjects] + rng.normal(0, 0.55, len(stimuli))
        scores = np.clip(np.round(3 + offset + lab_gain * (qualities[stimuli] - 3) + noise), 1, 5)
        tables.append(pd.DataFrame({"lab": lab, "subject": subjects, "stimulus": stimuli, "score": scores}))
    table = pd.concat(tables)
    linked = ratings.scores(table).stimuli
    truth = pd.Series(qualities[linked["stimulus"].astype(int)])
    means = table.pivot_table("score", "stimulus", "lab")
    return {
        "linked": np.mean((linked["score"] - truth) ** 2),
        "offset": np.mean((link_means(means, 1) - qualities) ** 2),
        "true gain": np.mean((link_means(means, gain) - qualities) ** 2),
        "true line": np.mean((link_means(means, gain, 3 + LAB_OFFSET - 3 * gain) - qualities) ** 2),
        "coverage": truth.between(linked["ci_low"], linked["ci_high"]).mean(),
    }


def link_means(means, gain, offset=None):
    """Combine the MOS of two labs for a known gain. By default the offset is fitted on the common stimuli."""
    if offset is None:
        offset = (means[1] - gain * means[0]).mean()
    weights = means.notna() * [1, gain**2]
    return ((means - [0, offset]) / [1, gain] * weights).sum(axis=1) / weights.sum(axis=1)


def measure_contrasts():
    """Print the CPU time of lmerTest with emmeans, and of `effects` with contrasts, for the same model."""
    if shutil.which("Rscript") is None:
        print("Skipped: Rscript, with lmerTest and emmeans, is not installed.")
        return
    rows = []
    for subject_count, content_count in CONTRAST_SIZES:
        table = simulate_lab_experiment(subject_count, content_count)
        _, seconds = measure_cpu_time(lambda: ratings.effects(table, factors="codec,bitrate", contrasts="codec"), 2)
        timeout_s = max(R_TIMEOUT_FACTOR * seconds, MIN_R_TIMEOUT_S if len(rows) == 0 else 0)
        r_seconds = measure_r_contrasts(table, timeout_s)
        row = {"votes": len(table), "R s": r_seconds or timeout_s, "R stopped": r_seconds is None}
        rows.append(row | {"qoelab s": seconds, "ratio": seconds / row["R s"]})
    print_table(rows)


def measure_r_contrasts(table, timeout_s):
    """Return the CPU seconds of `R_CONTRASTS`, or None if it needs more than `timeout_s`."""
    cpu_limit_s = math.ceil(timeout_s + R_STARTUP_S)
    with tempfile.TemporaryDirectory() as directory:
        votes_path = Path(directory) / "votes.csv"
        script_path = Path(directory) / "contrasts.R"
        table.to_csv(votes_path, index=False)
        script_path.write_text(R_CONTRASTS, encoding="utf-8")
        process = subprocess.run(
            ["Rscript", script_path, votes_path],
            stdout=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (cpu_limit_s, cpu_limit_s)),
            check=False,
        )
    if process.returncode < 0:
        return None
    if process.returncode:
        print("R failed; it needs lmerTest and emmeans.")
        return math.nan
    return float(process.stdout)


def simulate_lab_experiment(subject_count, content_count):
    """Simulate subjects who all rate every content in 3 codecs at 6 bit rates."""
    rng = np.random.default_rng(0)
    cells = np.indices((subject_count, content_count, 3, 6)).reshape(4, -1).T
    table = pd.DataFrame(cells, columns=["subject", "content", "codec", "bitrate"])
    opinions = 1.7 + 0.15 * table["codec"] + 0.45 * table["bitrate"] + rng.normal(0, 0.55, len(table))
    for grouping in ("subject", "content"):
        for factors in ([], ["codec"], ["bitrate"], ["codec", "bitrate"]):
            level_ids = table.groupby([grouping, *factors]).ngroup()
            opinions += rng.normal(0, 0.12 if factors else 0.3, level_ids.max() + 1)[level_ids]
    return table.assign(score=np.clip(np.round(opinions), 1, 5))


def measure_speed():
    """Print the CPU time of sureal and of qoelab for the same votes."""
    if importlib.util.find_spec("sureal") is None:
        print("Skipped: sureal is not installed.")
        return
    from sureal import subjective_model
    from sureal.dataset_reader import RawDatasetReader

    sureal_models = {
        "auto": subjective_model.SubjectMLEModelProjectionSolver2,
        "p910": subjective_model.SubjectMLEModelProjectionSolver2,
        "bt500": subjective_model.SubjrejMosModel,
        "p913": subjective_model.BiasremvMosModel,
    }
    rows = []
    for stimuli, subjects, votes in SPEED_SIZES:
        table = ratings.simulate(stimuli=stimuli, subjects=subjects, votes=votes).votes
        dataset = build_sureal_dataset(table)
        for method, model in sureal_models.items():
            with contextlib.redirect_stdout(io.StringIO()):
                _, sureal_seconds = measure_cpu_time(lambda: model(RawDatasetReader(dataset)).run_modeling())
            _, qoelab_seconds = measure_cpu_time(lambda: ratings.scores(table, method=method), TIMING_REPEATS)
            row = {"stimuli": stimuli, "subjects": subjects, "votes": len(table), "method": method}
            row |= {"sureal s": sureal_seconds, "qoelab s": qoelab_seconds, "ratio": sureal_seconds / qoelab_seconds}
            rows.append(row)
    print_table(rows)


def build_sureal_dataset(table):
    """Convert a long table to the object that sureal reads."""
    videos = [
        {"content_id": 0, "asset_id": index, "path": name, "os": votes.set_index("subject")["score"].to_dict()}
        for index, (name, votes) in enumerate(table.groupby("stimulus"))
    ]
    references = [{"content_id": 0, "content_name": "all", "path": "all"}]
    return SimpleNamespace(dataset_name="simulated", ref_videos=references, dis_videos=videos)


def measure_growth():
    """Print the CPU time of `effects` for ten times the input, and of a wide table relative to its long form."""
    small_study = simulate_crowd_experiment(subject_count=40, content_count=10)
    large_study = simulate_crowd_experiment(subject_count=400, content_count=100)
    _, small_seconds = measure_cpu_time(lambda: ratings.effects(small_study, factors="codec,bitrate"), TIMING_REPEATS)
    _, large_seconds = measure_cpu_time(lambda: ratings.effects(large_study, factors="codec,bitrate"), TIMING_REPEATS)

    votes = ratings.simulate(stimuli=30, subjects=5000).votes
    with tempfile.TemporaryDirectory() as directory:
        long_path = Path(directory) / "long.csv"
        wide_path = Path(directory) / "wide.csv"
        votes.to_csv(long_path, index=False)
        votes.pivot(index="stimulus", columns="subject", values="score").to_csv(wide_path)
        _, long_seconds = measure_cpu_time(lambda: ratings.scores(long_path), TIMING_REPEATS)
        _, wide_seconds = measure_cpu_time(lambda: ratings.scores(wide_path), TIMING_REPEATS)
    timings = [
        ("effects, 12,000 and 1,200 votes", large_seconds, small_seconds),
        ("5,000 subjects, wide and long", wide_seconds, long_seconds),
    ]
    print_table(
        [{"case": case, "s": first, "baseline s": second, "ratio": first / second} for case, first, second in timings]
    )


def simulate_crowd_experiment(subject_count, content_count, votes_per_subject=30):
    """Simulate subjects who each rate random combinations of a content, one of 2 codecs and one of 4 bit rates."""
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(subject_count), votes_per_subject)
    contents, codecs, bitrates = (rng.integers(0, count, len(subjects)) for count in (content_count, 2, 4))
    random_effects = rng.normal(0, 0.3, subject_count)[subjects] + rng.normal(0, 0.3, content_count)[contents]
    opinions = 2 + 0.3 * codecs + 0.5 * bitrates + random_effects + rng.normal(0, 0.7, len(subjects))
    scores = np.clip(np.round(opinions), 1, 5)
    return pd.DataFrame(
        {"subject": subjects, "content": contents, "codec": codecs, "bitrate": bitrates, "score": scores}
    )


def measure_large_files():
    """Print the wall time and the peak memory of the command for one and ten million votes."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "votes.csv"
        output_path = Path(directory) / "scores.csv"
        for stimuli in (20_000, 200_000):
            table = ratings.simulate(stimuli=stimuli, subjects=stimuli // 2, votes=50).votes
            table.assign(content=table["stimulus"].str[:7], is_reference=0).to_csv(path, index=False)
            for method in ("auto", "p910", "bt500"):
                seconds, peak_mb = measure_command(
                    "-m", "qoelab", "ratings", path, "--method", method, "--out", output_path
                )
                rows.append({"votes": len(table), "method": method, "command s": seconds, "peak MB": peak_mb})
    print_table(rows)


BENCHMARKS = {
    "accuracy": measure_accuracy,
    "linking": measure_linking,
    "speed": measure_speed,
    "contrasts": measure_contrasts,
    "growth": measure_growth,
    "large": measure_large_files,
}
DEFAULT_BENCHMARKS = ("speed", "contrasts", "growth")

if __name__ == "__main__":
    with limit_threads():
        for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
            BENCHMARKS[name]()
