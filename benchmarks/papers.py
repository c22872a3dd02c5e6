"""The papers' predictors: the sampler against JAGS, the errors on the reference tasks, and Botia's study.

Usage: python benchmarks/papers.py [speed] [perceptron] [tasks] [botia]

Without arguments it runs the first two parts. The first needs JAGS, and all but the second need QOELAB_SHARED.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import prediction_tables
from measure import limit_threads, measure_cpu_time, print_table

import qoelab
from qoelab import network, predict
from qoelab.core.stats.posterior import compute_convergence
from qoelab.predict._algorithms.learners.bayes_network import CHAIN_COUNT
from qoelab.predict._algorithms.learners.catalog import resolve_models
from qoelab.predict._algorithms.learners.predictor import Predictor
from qoelab.predict._options import DatasetOptions
from qoelab.predict._readers.dataset import read_dataset

SHARED = prediction_tables.SHARED_DIRECTORY
SUB_SCORES = {"stalling_score": "stall_ratio", "loading_score": "rtt_ms", "quality_score": "play_rate_kbps"}
JAGS_MODEL = """model {
  for (i in 1:n) {
    for (k in 1:3) { s[i, k] ~ dnorm(a[k] + b[k] * x[i, k], tau[k]) }
    y[i] ~ dnorm(a[4] + inprod(c, s[i, ]), tau[4])
  }
  for (k in 1:3) { b[k] ~ dnorm(0, 0.001)  c[k] ~ dnorm(0, 0.001) }
  for (k in 1:4) { a[k] ~ dnorm(0, 0.001)  tau[k] ~ dgamma(0.001, 0.001) }
}"""
JAGS_SCRIPT = """model in model.bug
data in data.R
compile
initialize
update 1000
monitor b
monitor c
update 10000
coda *
exit
"""
REFERENCE_MODELS = {"lm": "lm_bayes", "random-nn": "rnn_constant_input"}
NETWORK_FEATURES = ["bitrate_kbps", "packet_loss", "gop", "network"]
METRIC_FEATURES = ["psnr_y", "ssim_y", "vqm_dct", "qibf"]


def format_jags_data(table):
    """Format the standardized sub-scores and inputs, and the target, as an R dump."""
    lines = [f"n <- {len(table)}", f"y <- c({','.join(map(str, table['mos']))})"]
    for name, columns in (("s", list(SUB_SCORES)), ("x", list(SUB_SCORES.values()))):
        standardized = (table[columns] - table[columns].mean()) / table[columns].std()
        values = ",".join(map(str, standardized.to_numpy().ravel(order="F")))
        lines.append(f"{name} <- structure(c({values}), .Dim=c({len(table)}, {len(columns)}))")
    return "\n".join(lines) + "\n"


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_jags(table):
    """Return the draws of the coefficients, and the CPU time."""
    files = {"model.bug": JAGS_MODEL, "data.R": format_jags_data(table), "script": JAGS_SCRIPT}
    with tempfile.TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text)
        start = get_child_cpu_seconds()
        subprocess.run(["jags", "script"], cwd=directory, check=True, capture_output=True)
        seconds = get_child_cpu_seconds() - start
        values = np.loadtxt(Path(directory, "CODAchain1.txt"))[:, 1]
    return values.reshape(2 * len(SUB_SCORES), -1).T, seconds


def measure_sampler_speed():
    """Compare the smallest effective sample size (ESS) per CPU second with that of JAGS."""
    if shutil.which("jags") is None:
        print("Skipped: JAGS is not installed.")
        return
    table = pd.read_csv(SHARED / "data/predict/huawei_vmos.csv")
    print_table(compare_samplers(rows) for rows in (table[::10], table))


def compare_samplers(table):
    jags_draws, jags_seconds = run_jags(table)
    jags_rate = compute_convergence(jags_draws, 1)[1].min() / jags_seconds
    data = read_dataset(qoelab.open_table(table), DatasetOptions(target="mos", sub_scores=SUB_SCORES)).data
    (spec,) = resolve_models(["bayes-net-linear"])
    posterior, seconds = measure_cpu_time(
        lambda: Predictor.fit(spec.learner, data, np.random.default_rng(0)).members[0], 5
    )
    rate = compute_convergence(np.hstack([posterior.b, posterior.c]), CHAIN_COUNT)[1].min() / seconds
    return {"rows": len(table), "JAGS ESS/s": jags_rate, "qoelab ESS/s": rate, "ratio": rate / jags_rate}


def measure_perceptron():
    """Compare the error and CPU time of `lm`, with its intervals, with scikit-learn's tuned perceptron."""
    records = []
    for content_count in (8, 80):
        task = prediction_tables.simulate_study_task(content_count)
        fit, seconds = measure_cpu_time(lambda: predict.fit(task.frame, target="mos", model="lm", jobs=1))
        predictions, peer_seconds = measure_cpu_time(lambda: peers.predict_out_of_fold(task, "mlp"))
        peer_rmse = np.sqrt(np.mean((predictions - task.frame["mos"]) ** 2))
        errors = {"rmse": fit.cv.rmse, "peer rmse": peer_rmse}
        records.append({"rows": len(task.frame), **errors, "cpu": seconds, "peer cpu": peer_seconds})
    print_table(records)


def measure_task_errors():
    """Print each model's RMSE on the reference tasks, and its geometric mean ratio to the reference implementation."""
    reference = pd.read_csv(SHARED / "expected/predict/networks.csv").pivot_table("rmse", "task", "model")
    rmse_by_task = {}
    for task in pd.read_csv(SHARED / "expected/predict/tasks.csv").itertuples():
        comparison = predict.compare(
            SHARED / "data/predict" / task.file,
            target="mos",
            models="bayes-net,lm,random-nn",
            features=task.features.split(),
            group=task.group,
            scale=(task.scale_min, task.scale_max),
        )
        rmse_by_task[task.task] = comparison.models.set_index("model")["rmse"]
    errors = pd.DataFrame(rmse_by_task).T
    print_table(errors.reset_index())
    print_table(
        [{name: np.exp(np.log(errors[name] / reference[key]).mean()) for name, key in REFERENCE_MODELS.items()}]
    )


def replicate_botia_study():
    """Evaluate both networks on the paper's sweep, with and without the full-reference metrics."""
    clips = sorted((SHARED / "data/video").glob("ref_*"))
    runs = network.sweep(Path(__file__).parents[1] / "examples/botia_sweep.toml", clips=clips).runs
    for features in (NETWORK_FEATURES + METRIC_FEATURES, NETWORK_FEATURES):
        options = {"target": "expected_mos", "features": features, "models": "lm,random-nn"}
        print_table(predict.holdout(runs, shares=0.3, repeats=10, group="none", **options).errors)
        print_table(predict.compare(runs, **options).models)


DEFAULT_PARTS = {"speed": measure_sampler_speed, "perceptron": measure_perceptron}
PARTS = DEFAULT_PARTS | {"tasks": measure_task_errors, "botia": replicate_botia_study}

if __name__ == "__main__":
    with limit_threads():
        for name in sys.argv[1:] or DEFAULT_PARTS:
            print(f"\n== {name}: {PARTS[name].__doc__}")
            if SHARED is None and name != "perceptron":
                print("Skipped: set QOELAB_SHARED.")
            else:
                PARTS[name]()
