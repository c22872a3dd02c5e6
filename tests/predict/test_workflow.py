"""From a file of real votes to a plan, through the commands."""

from pathlib import Path

import pandas as pd


def test_real_votes_lead_to_a_plan_and_a_report(qoe, shared):
    votes = shared / "data/analysis/avt_uhd1_test1_factors.csv"
    qoe("ratings", votes, "--stimulus", "content,codec,bitrate_kbps,height", "--out", "scores.csv")
    fit = qoe("predict", "fit", "scores.csv", "--target", "mos", "--save", "model.qoe", "--json").json
    assert fit["features"] == ["bitrate_kbps", "codec", "height", "log2_mbps"]
    assert (fit["group"], fit["n"], fit["scale"]) == ("content", 180, [1, 5])
    assert fit["cv"]["rmse"] < 0.6 * fit["constant"]["rmse"]

    options = ["--reach", 4, "--minimize", "bitrate_kbps", "--vary", "height,codec", "--report", "plan.html"]
    best = qoe("plan", "model.qoe", *options, "--json").json["best"]
    scores = pd.read_csv("scores.csv").query("codec == @best['codec'] and height == @best['height']")
    assert (scores.query("bitrate_kbps >= @best['bitrate_kbps']")["mos"] >= 4).mean() >= 0.8
    assert (pd.read_csv("scores.csv").query("bitrate_kbps < @best['bitrate_kbps'] / 2")["mos"] >= 4).mean() < 0.8
    assert f"{best['bitrate_kbps']}" in Path("plan.html").read_text()
