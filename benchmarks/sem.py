"""Speed and accuracy of qoelab.sem on simulated answers.

By default it runs the parts `speed` and `sizes`. Name any of these to run them instead: speed sizes large agreement
directions means. `agreement` needs JAGS on the PATH, and `speed` times JAGS and NumPyro if they are installed.
"""

import contextlib
import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import sem_peers
from measure import measure_command, measure_cpu_time, print_table

import qoelab
from qoelab import sem
from qoelab.core.stats.posterior import compute_convergence, summarize_draws
from qoelab.sem._algorithms.latent_means import estimate_latent_means
from qoelab.sem._algorithms.sampler import sample_posterior
from qoelab.sem._options import DEFAULT_MODEL, AnswerOptions, SamplerOptions
from qoelab.sem._readers.questionnaire import read_questionnaire, split_groups


def simulate_independent_rows(row_count):
    answers = sem.simulate(subjects=row_count, conditions=1, acts_on="none", seed=row_count).answers
    return answers.drop(columns=["subject", "condition"])


def sample_with_qoelab(answers, draw_count):
    """Return the draws of the standardised loadings and paths of one chain, and the seconds that it took."""
    data = read_questionnaire(qoelab.open_table(answers), DEFAULT_MODEL, AnswerOptions())

    def sample_quantities():
        posterior = sample_posterior(data.structure, data.study, SamplerOptions(chains=1, draws=draw_count))
        return posterior.draws.compute_monitored_quantities()[:, : sem_peers.QUANTITY_COUNT]

    return measure_cpu_time(sample_quantities)


def compute_ess_rate(draws, seconds):
    """Compute the smallest effective sample size per second. A peer's draws keep the signs that its chain found."""
    _, ess = compute_convergence(draws, 1)
    return ess.min() / seconds


def run_sem_command(subcommand, *options):
    """Run a command on answers.csv and model.lav, and return its wall time, CPU time and peak memory."""
    start_cpu_seconds = sem_peers.get_child_cpu_seconds()
    seconds, peak_mb = measure_command(
        "-m", "qoelab", "sem", subcommand, "answers.csv", "--model", "model.lav", *options
    )
    return {"seconds": seconds, "cpu": sem_peers.get_child_cpu_seconds() - start_cpu_seconds, "peak MB": peak_mb}


def measure_speed():
    """Measure the smallest ESS per CPU second over the standardised loadings and paths, including the warm-up."""
    for peer, is_installed in (("JAGS", shutil.which("jags")), ("NumPyro", importlib.util.find_spec("numpyro"))):
        if not is_installed:
            print(f"Skipped {peer}, which is not installed.")
    results = []
    for row_count, draw_count, jags_draw_count in ((42, 10_000, 3000), (1000, 2000, 500)):
        answers = simulate_independent_rows(row_count)
        sampler_rate = compute_ess_rate(*sample_with_qoelab(answers, draw_count))
        jags_rate = np.nan
        if shutil.which("jags"):
            jags_rate = compute_ess_rate(*sem_peers.sample_with_jags(answers.to_numpy(int), jags_draw_count))
        numpyro_rate = np.nan
        if importlib.util.find_spec("numpyro"):
            numpyro_rate = compute_ess_rate(*sem_peers.sample_with_numpyro(answers.to_numpy(int), 2000))
        qoelab.write_table(answers, "answers.csv")
        command_seconds = run_sem_command("fit", "--chains", 1, "--draws", draw_count)["cpu"]
        diagnostics = sem.fit(answers, model=DEFAULT_MODEL, chains=1, draws=draw_count).diagnostics
        command_rate = diagnostics["ess"][: sem_peers.QUANTITY_COUNT].min() / command_seconds
        results.append(
            {
                "rows": row_count,
                "qoelab": sampler_rate,
                "over JAGS": sampler_rate / jags_rate,
                "over NumPyro": sampler_rate / numpyro_rate,
                "command over JAGS": command_rate / jags_rate,
            }
        )
    print_table(results)


def measure_agreement():
    """Compare the posterior with that of JAGS under the same priors, at 42 rows."""
    if not shutil.which("jags"):
        print("Skipped: install JAGS.")
        return
    answers = simulate_independent_rows(42)
    draws, _ = sample_with_qoelab(answers, 40_000)
    jags_draws, _ = sem_peers.sample_with_jags(answers.to_numpy(int), 20_000, sem_peers.QOELAB_PRIORS)
    summary = summarize_draws(draws, "mean", 1)
    jags_summary = summarize_draws(jags_draws, "mean", 1)
    differences = (summary["mean"] - jags_summary["mean"]).abs()
    sd_ratios = summary["sd"] / jags_summary["sd"]
    result = {
        "max difference": differences.max(),
        "in Monte Carlo errors": (differences / np.hypot(summary["mcse"], jags_summary["mcse"])).max(),
        "min SD ratio": sd_ratios.min(),
        "max SD ratio": sd_ratios.max(),
    }
    print_table([result])


def measure_direction_errors():
    """Measure the percentages of right and wrong verdicts: 42 subjects, 5 conditions and 100 data sets per row."""
    scenarios = {
        "separately on f1 and f2": {},
        "on f3, which causes both": {"structure": "Ex.f3"},
        "on f1, which causes both": {"model": DEFAULT_MODEL.replace("f3 ~ f1 + f2", "f2 + f3 ~ f1")},
        "one dial on f1 and f2": {"dial": True},
        "on nothing": {"acts_on": "none"},
        "separately on all": {"acts_on": "f1,f2,f3"},
        "one dial on all": {"acts_on": "f1,f2,f3", "dial": True},
    }
    for answer_options in ({}, {"subject_sd": 1.0, "skew": 0.7, "missing": 0.1}):
        print(answer_options or "default answers")
        results = []
        for name, scenario in scenarios.items():
            power = sem.power(subjects=42, conditions=5, replicates=100, seed=2027, **scenario, **answer_options)
            rates = power.designs.drop(columns=["subjects", "conditions"]).iloc[0]
            results.append({"conditions act": name, **100 * rates})
        print_table(results)


def measure_mean_coverage():
    """Measure how often the 95 % interval covers a latent mean difference of 0.5: 300 data sets per row."""
    loadings = np.array([0.6, 0.7, 0.8, 0.85])
    results = []
    for row_count in (30, 150):
        rng = np.random.default_rng([row_count, 1])
        estimates = []
        for seed in range(300):
            is_second = np.repeat([False, True], row_count)[:, None]
            scores = rng.normal(0.5 * is_second, np.where(is_second, 1.3, 1))
            error_sds = np.sqrt(1 - loadings**2) * np.where(is_second, [1.3, 1, 0.8, 1.2], 1)
            answers = pd.DataFrame(np.digitize(rng.normal(loadings * scores, error_sds), [-1.2, -0.3, 0.4, 1.3]))
            table = qoelab.open_table(answers.add_prefix("z").assign(lab=is_second[:, 0].astype(int)))
            data = read_questionnaire(table, "A =~ z0 + z1 + z2 + z3", AnswerOptions(scale=(0, 4)), group="lab")
            options = SamplerOptions(chains=2, draws=400, seed=seed, jobs=1)
            means = estimate_latent_means(
                data.structure, split_groups(data, []), loadings > 0, np.c_[loadings], options
            )
            estimates.append(means.table)
        estimates = pd.concat(estimates)
        coverage = ((estimates["ci_low"] < 0.5) & (estimates["ci_high"] > 0.5)).mean()
        averages = estimates[["difference", "sd", "sd_ratio"]].mean()
        results.append(
            {
                "rows per group": row_count,
                "coverage": coverage,
                **averages,
                "SD of estimates": estimates["difference"].std(),
            }
        )
    print_table(results)


def measure_commands():
    """Measure the time and memory of whole commands, for 42 and 420 subjects in 5 conditions."""
    results = []
    for subject_count in (42, 420):
        answers = sem.simulate(subjects=subject_count).answers
        qoelab.write_table(answers.assign(lab=np.arange(len(answers)) * 2 // len(answers)), "answers.csv")
        for arguments in (["fit"], ["fit", "--group", "lab"], ["compare"]):
            results.append({"command": " ".join(arguments), "rows": len(answers), **run_sem_command(*arguments)})
    print_table(results)


def measure_large_commands():
    """Measure the time and memory of the longest commands."""
    qoelab.write_table(sem.simulate().answers, "answers.csv")
    results = [{"command": "direction --method mse", **run_sem_command("direction", "--method", "mse")}]
    lines = [f"{name} =~ {' + '.join(f'{name}_{index}' for index in range(10))}" for name in "ABCD"]
    large_model = "\n".join([*lines, "D ~ A + B + C"])
    Path("model.lav").write_text(large_model)
    qoelab.write_table(sem.simulate(large_model, subjects=10_000, conditions=1).answers, "answers.csv")
    results.append({"command": "fit, 10,000 x 40", **run_sem_command("fit")})
    print_table(results)


BENCHMARKS = {
    "speed": measure_speed,
    "agreement": measure_agreement,
    "directions": measure_direction_errors,
    "means": measure_mean_coverage,
    "sizes": measure_commands,
    "large": measure_large_commands,
}
DEFAULT_BENCHMARKS = ("speed", "sizes")


def run_benchmarks(names):
    sem.fit(sem.simulate().answers, model=DEFAULT_MODEL, group="condition", chains=1, draws=50)  # compiles the kernels
    sem.fit(sem.simulate().answers, model=DEFAULT_MODEL, chains=1, draws=50)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in names:
            Path("model.lav").write_text(DEFAULT_MODEL)
            print(f"\n== {name}: {BENCHMARKS[name].__doc__}")
            BENCHMARKS[name]()


if __name__ == "__main__":
    run_benchmarks(sys.argv[1:] or DEFAULT_BENCHMARKS)
