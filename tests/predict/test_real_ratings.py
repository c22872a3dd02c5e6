"""The default model on public subjective tests."""

import numpy as np
import pandas as pd

from qoelab import predict


def test_the_default_matches_the_best_baseline_chosen_with_hindsight(shared):
    """The baselines are scikit-learn 1.9.1's on the same folds: see expected/predict/README.md."""
    baselines = pd.read_csv(shared / "expected/predict/baselines.csv").set_index(["task", "model"])["rmse"]
    ratios = []
    for task in pd.read_csv(shared / "expected/predict/tasks.csv").itertuples():
        options = {"features": task.features.split(), "group": task.group, "folds": "fold"}
        fit = predict.fit(shared / "data/predict" / task.file, target=task.target, **options)
        assert fit.model.scale == (task.scale_min, task.scale_max)
        assert abs(fit.cv.constant_rmse - baselines[task.task, "mean"]) < 1e-3
        assert 0.85 <= fit.cv.coverage <= 0.95, task.task
        rows = fit.predictions
        for terciles in (pd.cut(rows["prediction"], 3), pd.qcut(rows["prediction"], 3)):
            assert rows.groupby(terciles)["inside"].mean().min() >= 0.8, task.task
        ratios.append(fit.cv.rmse / baselines[task.task].min())
    assert np.exp(np.mean(np.log(ratios))) <= 1.00
    assert max(ratios) <= 1.05


def test_correlated_metrics_of_a_dozen_contents_are_combined(shared):
    """The best of the seven tuned baselines of benchmarks/predict.py on these folds is the perceptron."""
    table = pd.read_csv(shared / "data/predict/avt_uhd1.csv").query("test in ('test1', 'test4')")
    content_ids, contents = pd.factorize(table["content"])
    table["fold"] = np.random.default_rng(1).permutation(len(contents))[content_ids] % 5
    fit = predict.fit(table, target="mos", features="psnr,ssim,msssim,vif0,adm2,vmaf")
    assert fit.cv.rmse < 0.620


def test_other_votes_of_the_same_person_are_not_features(shared):
    fit = predict.fit(shared / "data/predict/poqemon.csv", target="mos", model="constant").to_dict()
    excluded_columns = {row["column"] for row in fit["left_out"]}
    assert excluded_columns == {"record", "user", "fold", "begin_score", "shift_score", "audio_score", "video_score"}
    assert fit["group"] == "user"


def test_a_plan_for_4k_does_not_hold_vmaf_constant(shared):
    """With VMAF at its median, trees predict 4.12 for 2160p at 2 Mbit/s, a combination that is hardly tested."""
    table = pd.read_csv(shared / "data/predict/avt_uhd1.csv")
    fit = predict.fit(table, target="mos", features="codec,bitrate_kbps,height,fps,psnr,vmaf")
    best = predict.plan(fit, reach=4, minimize="bitrate_kbps", fix={"height": 2160}, probability=0.7).best
    similar_rows = table[
        (table["height"] == 2160)
        & table["bitrate_kbps"].between(0.6 * best["bitrate_kbps"], 1.6 * best["bitrate_kbps"])
    ]
    assert best["bitrate_kbps"] > 5000
    assert abs((similar_rows["mos"] >= 4).mean() - best["probability"]) < 0.15
