"""Scaling: speed relative to R's glm and choix, and interval coverage in simulation.

Usage: python benchmarks/scaling.py [bootstrap] [pairs] [coverage]. The last runs only on request.
`bootstrap` needs Rscript and QOELAB_SHARED, and `pairs` needs `pip install choix`.
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from measure import limit_threads, measure_cpu_time, print_table

from qoelab import scaling

R_BOOTSTRAP_SCRIPT = """
trials <- read.csv(commandArgs(TRUE)[1])
encode_level <- function(level) outer(level, 2:max(trials[-1]), "==") * 1
encode_interval <- function(a, b) encode_level(pmax(a, b)) - encode_level(pmin(a, b))
x <- cbind(encode_level(trials[[2]]) - encode_level(trials[[3]]), encode_level(trials[[4]]) - encode_level(trials[[5]]))
if (!is.null(trials$s1)) x <- encode_interval(trials$s3, trials$s4) - encode_interval(trials$s1, trials$s2)
fit <- function(y) suppressWarnings(glm(y ~ x - 1, family = binomial("probit")))
p <- fitted(fit(trials$resp))
cat(system.time(for (r in 1:500) coef(fit(rbinom(length(p), 1, p))))[[1]] / 500)
"""


def benchmark_bootstrap():
    if shutil.which("Rscript") is None:
        print("Skipped: Rscript is not installed.")
        return
    rows = []
    for name, fit_scale in (("bumpy_glossy", scaling.conjoint), ("mlds_correlation_quads", scaling.difference)):
        path = Path(os.environ["QOELAB_SHARED"]) / f"data/scaling/{name}.csv"
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        peer_s = float(subprocess.check_output(["Rscript", "-e", R_BOOTSTRAP_SCRIPT, path], env=environment))
        trials = pd.read_csv(path)
        for replicate_count in (1000, 10_000):
            _, total_s = measure_cpu_time(lambda: fit_scale(trials, bootstrap=replicate_count, jobs=1), 3)
            qoelab_s = total_s / replicate_count
            timings = {"R ms": 1e3 * peer_s, "qoelab ms": 1e3 * qoelab_s, "ratio": peer_s / qoelab_s}
            rows.append({"data": name, "replicates": replicate_count} | timings)
    print_table(rows)


def benchmark_pairs():
    if find_spec("choix") is None:
        print("Skipped: choix is not installed.")
        return
    import choix

    rng = np.random.default_rng(0)
    rows = []
    for item_count, trial_count in ((20, 2000), (200, 100_000), (2000, 1_000_000)):
        true_values = rng.normal(0, 1, item_count)
        first = rng.integers(0, item_count, trial_count)
        second = (first + rng.integers(1, item_count, trial_count)) % item_count
        first_wins = true_values[first] - true_values[second] > rng.logistic(size=trial_count)
        trials = pd.DataFrame(
            {"winner": np.where(first_wins, first, second), "loser": np.where(first_wins, second, first)}
        )
        comparisons = trials.to_numpy().tolist()
        _, peer_s = measure_cpu_time(lambda: choix.ilsr_pairwise(item_count, comparisons))
        _, qoelab_s = measure_cpu_time(lambda: scaling.pairs(trials, model="bradley-terry"), 2)
        timings = {"choix s": peer_s, "qoelab s": qoelab_s, "ratio": peer_s / qoelab_s}
        rows.append({"items": item_count, "trials": trial_count} | timings)
    print_table(rows)


def benchmark_coverage():
    rows = []
    for observer in ({"repeats": 1}, {"repeats": 3}, {"repeats": 1, "sigma": 0.5}, {"repeats": 3, "exponent_a": 4}):
        row = {"observer": str(observer)}
        for interval_name, replicate_count in (("default", 0), ("bootstrap", 400)):
            is_covered = []
            for seed in range(1000, 1300):
                simulation = scaling.simulate(seed=seed, **observer)
                scale = scaling.conjoint(simulation.trials, bootstrap=replicate_count).scale
                is_covered += (
                    simulation.truth["value"].between(scale["ci_low"], scale["ci_high"])[scale["se"] > 0].tolist()
                )
            row[interval_name] = np.mean(is_covered)
        rows.append(row)
    print_table(rows)


BENCHMARKS = {"bootstrap": benchmark_bootstrap, "pairs": benchmark_pairs, "coverage": benchmark_coverage}

if __name__ == "__main__":
    with limit_threads():
        for benchmark_name in sys.argv[1:] or ("bootstrap", "pairs"):
            BENCHMARKS[benchmark_name]()
