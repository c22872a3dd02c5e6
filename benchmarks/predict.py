"""Accuracy, calibration and speed of qoelab.predict against its peers, on one thread.

Usage: python benchmarks/predict.py [PART ...]

Without arguments it runs accuracy, fitting, rows, categories, validate and reading. The parts design, unseen, plans and
million take several minutes each. CatBoost is a peer if it is installed. Real ratings come from QOELAB_SHARED, and for
the part unseen from QOELAB_TABLES: a directory of CSV files with the columns mos and fold, and an index, tasks.csv,
with the columns task, file, features, group, scale_min and scale_max.
"""

import contextlib
import importlib.util
import sys
import tempfile

import numpy as np
import pandas as pd
import peers
import prediction_tables
from measure import limit_threads, measure_command, measure_cpu_time, print_table

import qoelab
from qoelab import predict
from qoelab.predict._algorithms.simulation import simulate_ratings

HAS_CATBOOST = importlib.util.find_spec("catboost") is not None
PLANNED_MOS = 3.8
NEW_CONTENT_COUNT = 2000
LM_MIN_FEATURE_COUNT = 10  # the accuracy target of lm applies to wide tables


def simulate_study(row_count, seed=0):
    content_count = max(row_count // 100, 10)
    return predict.simulate(contents=content_count, conditions=min(row_count // 10, 100), viewers=8, seed=seed)


def evaluate_default_model(task):
    fit, seconds = measure_cpu_time(lambda: task.fit_default_model(jobs=1))
    rows = fit.predictions
    return {
        "task": task.name,
        "rows": len(task.frame),
        "rmse": fit.cv.rmse,
        "coverage": fit.cv.coverage,
        "worst third": rows.groupby(pd.cut(rows["prediction"], 3))["inside"].mean().min(),
        "cpu": seconds,
    }


def evaluate_peer(task, name):
    """Return the out-of-fold RMSE of a peer, and its CPU time."""
    predictions, seconds = measure_cpu_time(lambda: peers.predict_out_of_fold(task, name))
    return np.sqrt(np.mean((predictions - task.frame["mos"]) ** 2)), seconds


def compare_with_peers(task, *, include_lm=False):
    """Compare the default model with the baseline that is best in hindsight, and with CatBoost.

    With `include_lm`, also compare lm with that baseline if `task` has at least `LM_MIN_FEATURE_COUNT` features.
    """
    record = evaluate_default_model(task)
    errors, durations_s = zip(*(evaluate_peer(task, name) for name in peers.BASELINES), strict=True)
    record |= {"over best": record["rmse"] / min(errors), "baselines cpu": sum(durations_s)}
    if HAS_CATBOOST:
        error, seconds = evaluate_peer(task, "catboost")
        record |= {"over catboost": record["rmse"] / error, "catboost cpu": seconds}
    if include_lm and len(task.features) >= LM_MIN_FEATURE_COUNT:
        record["lm over best"] = task.fit_model("lm", jobs=1).cv.rmse / min(errors)
    return record


def print_comparison(records):
    table = pd.DataFrame(records)
    print_table(table)
    for name, ratios in table.filter(like="over ").items():
        print(f"RMSE {name}: geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {ratios.max():.3f}")
    for name, durations_s in table.filter(like=" cpu").items():
        print(f"CPU time over {name}: {table['cpu'].sum() / durations_s.sum():.3f}")


def compare_task_sets(loaders, *, include_lm=False):
    for load_tasks in loaders:
        print(f"\n{load_tasks.__doc__}")
        print_comparison(compare_with_peers(task, include_lm=include_lm) for task in load_tasks())


def measure_reference_accuracy():
    """The RMSE of the default model over that of the best published baseline of each reference task."""
    if prediction_tables.SHARED_DIRECTORY is None:
        print("Skipped: set QOELAB_SHARED.")
        return
    published = pd.read_csv(prediction_tables.SHARED_DIRECTORY / "expected/predict/baselines.csv")
    table = pd.DataFrame(map(evaluate_default_model, prediction_tables.load_reference_tasks()))
    table["over best"] = table["rmse"] / table["task"].map(published.groupby("task")["rmse"].min())
    print_comparison(table)


def measure_fitting():
    """The error and CPU time of the default model beside its peers, on a small study and one ten times as large."""
    print_comparison(compare_with_peers(prediction_tables.simulate_study_task(count)) for count in (8, 80))


def measure_design_accuracy():
    """The default model beside its peers, on further tables that shaped it."""
    if prediction_tables.SHARED_DIRECTORY is None:
        print("Skipped the real ratings: set QOELAB_SHARED.")
    else:
        compare_task_sets(
            [
                prediction_tables.load_design_tasks,
                prediction_tables.load_design_views,
                prediction_tables.load_other_design_tasks,
            ]
        )
    compare_task_sets([prediction_tables.simulate_design_tasks, prediction_tables.simulate_other_design_tasks])


def measure_unseen_accuracy():
    """The default model and lm beside their peers, on tables that played no part in their design."""
    if prediction_tables.TABLES_DIRECTORY is None:
        print("Skipped the real ratings: set QOELAB_TABLES.")
    else:
        compare_task_sets([prediction_tables.load_unseen_tasks], include_lm=True)
    compare_task_sets([prediction_tables.simulate_unseen_tasks], include_lm=True)


def measure_plan_calibration():
    """How often new simulated contents reach MOS 3.8 at the recommended settings, over 30 studies."""
    records = []
    for content_count in (8, 30):
        for seed in range(500, 530):
            fit = predict.fit(predict.simulate(contents=content_count, seed=100 * content_count + seed), target="mos")
            for probability in (0.5, 0.8, 0.9):
                best = predict.plan(
                    fit,
                    reach=PLANNED_MOS,
                    minimize="bitrate_kbps",
                    vary="height,codec",
                    fix={"stall_s": 0},
                    probability=probability,
                ).best
                if best is not None:
                    records.append((content_count, probability, best["probability"], simulate_success_rate(best, seed)))
    groups = pd.DataFrame(records, columns=["contents", "requested", "stated", "reached"]).groupby(
        ["contents", "requested"]
    )
    print_table(groups.agg(stated=("stated", "mean"), reached=("reached", "mean"), sd=("reached", "std")).reset_index())


def simulate_success_rate(settings, seed):
    rows = pd.DataFrame([settings] * NEW_CONTENT_COUNT)
    ratings = simulate_ratings(rows, np.arange(NEW_CONTENT_COUNT), 24, np.random.default_rng(seed))
    return (ratings["mos"] >= PLANNED_MOS).mean()


def measure_row_growth(row_counts=(1000, 10_000, 100_000)):
    """The time and memory of the whole fit command as the table grows."""
    records = []
    for row_count in row_counts:
        qoelab.write_table(simulate_study(row_count), "study.csv")
        seconds, peak_mb = measure_command(
            "-m", "qoelab", "predict", "fit", "study.csv", "--target", "mos", "--jobs", 1
        )
        records.append({"rows": row_count, "seconds": seconds, "peak MB": peak_mb})
    print_table(records)


def measure_million_rows():
    """The time and memory of the whole fit command on a million rows."""
    measure_row_growth([1_000_000])


def measure_category_growth():
    """The CPU time of a fit on 400 rows as text columns of 40 levels are added."""
    study = predict.simulate(contents=20)[["content", "vmaf", "mos"]]
    records = []
    for column_count in (3, 10, 30):
        levels = np.random.default_rng(0).integers(40, size=(len(study), column_count))
        frame = study.join("level" + pd.DataFrame(levels).add_prefix("category").astype(str))
        _, seconds = measure_cpu_time(lambda: predict.fit(frame, target="mos", jobs=1))
        records.append({"text columns": column_count, "cpu": seconds})
    table = pd.DataFrame(records)
    print_table(table.assign(ratio=table["cpu"] / table["cpu"].iloc[0]))


def measure_validation():
    """The CPU time of a SciPy script over qoelab's."""
    scores = ["vmaf", "psnr", "bitrate_kbps"]
    records = []
    for row_count in (200, 2000, 100_000):
        frame = simulate_study(row_count)
        _, seconds = measure_cpu_time(lambda: predict.validate(frame, target="mos", scores=scores), 5)
        _, peer_seconds = measure_cpu_time(lambda: peers.validate_metrics(frame, scores), 5)
        records.append({"rows": row_count, "qoelab": seconds, "ratio": peer_seconds / seconds})
    print_table(records)


def measure_reading():
    """The CPU time of pandas' read_csv and to_csv over qoelab's, which also detects the format."""
    records = []
    for row_count in (1000, 100_000):
        frame = simulate_study(row_count)
        _, write_seconds = measure_cpu_time(lambda: qoelab.write_table(frame, "study.csv"), 3)
        _, peer_write_seconds = measure_cpu_time(lambda: frame.to_csv("peer.csv"), 3)
        _, read_seconds = measure_cpu_time(lambda: qoelab.read_table("study.csv"), 3)
        _, peer_read_seconds = measure_cpu_time(lambda: pd.read_csv("study.csv"), 3)
        ratios = {"read ratio": peer_read_seconds / read_seconds, "write ratio": peer_write_seconds / write_seconds}
        records.append({"rows": row_count, "read": read_seconds, **ratios})
    print_table(records)


DEFAULT_PARTS = {
    "accuracy": measure_reference_accuracy,
    "fitting": measure_fitting,
    "rows": measure_row_growth,
    "categories": measure_category_growth,
    "validate": measure_validation,
    "reading": measure_reading,
}
PARTS = DEFAULT_PARTS | {
    "design": measure_design_accuracy,
    "unseen": measure_unseen_accuracy,
    "plans": measure_plan_calibration,
    "million": measure_million_rows,
}

if __name__ == "__main__":
    if not HAS_CATBOOST:
        print("Skipped CatBoost, which is not installed.")
    predict.fit(simulate_study(200), target="mos")  # compiles the kernels
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory), limit_threads():
        for name in sys.argv[1:] or DEFAULT_PARTS:
            print(f"\n== {name}: {PARTS[name].__doc__}")
            PARTS[name]()
