"""The player beside a Python loop, large logs beside DuckDB and Polars, and the built-in model on other data.

``python benchmarks/playback.py [player] [logs] [accuracy]``. The peers of ``logs`` run in the Python of PEER_PYTHON, by
default this one, and are skipped unless it has them. ``accuracy`` needs QOELAB_SHARED.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_cpu_time, measure_process, print_table

import qoelab
from qoelab import playback, predict

LADDER_KBPS = [235, 560, 1050, 2350, 4300]
SEGMENTS_PER_PLAYBACK = 75
CALIBRATION_RATING_COUNT = 20
METRICS = ["vmaf", "psnr", "ssim"]

# The peers compute the features of `playback.features`, a simpler score, and their means by group. They check nothing.
DUCKDB_SCRIPT = """
import sys, duckdb
print(duckdb.sql(f'''
with segments as (
  select *, sum(duration_s) over w as end_s, sum(duration_s) over (partition by session) as total_s,
    row_number() over w = 1 as is_first, level != lag(level) over w as is_switch,
    bitrate_kbps < lag(bitrate_kbps) over w as is_lower
  from '{sys.argv[1]}' window w as (partition by session order by segment)),
playbacks as (
  select any_value(cdn) as cdn, any_value(cell) as cell, sum(duration_s) as seconds,
    sum(stall_s) filter (is_first) as delay, count(*) filter (not is_first and stall_s > 0) as stalls,
    sum(stall_s) filter (not is_first) as stalled, max(stall_s) filter (not is_first) as longest,
    seconds - max(end_s - duration_s) filter (stall_s > 0) as since_stall,
    sum(bitrate_kbps * duration_s) / seconds as mean, exp(sum(ln(bitrate_kbps) * duration_s) / seconds) as geomean,
    min(bitrate_kbps) as minimum,
    sum(bitrate_kbps * least(greatest(end_s - total_s + 10, 0), duration_s)) / 10 as last10,
    sum(height * duration_s) / seconds as height_mean, min(height) as height_min,
    count(*) filter (is_switch) as switches, count(*) filter (is_switch and is_lower) as switches_down
  from segments group by session)
select cdn, avg(1 + 4 / (1 + 620 / geomean) * exp(-(stalls + stalled + delay) / seconds)),
  avg(columns(* exclude (cdn, cell)))
from playbacks group by cdn''').fetchall())
"""
POLARS_SCRIPT = """
import sys, polars as pl
c = pl.col
duration, bitrate = c("duration_s"), c("bitrate_kbps")
log = (pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet)(sys.argv[1]).sort("session", "segment")
is_first = c("session").ne_missing(c("session").shift())
log = log.with_columns(
    stall=pl.when(is_first).then(0).otherwise("stall_s"), end_s=duration.cum_sum().over("session"),
    total_s=duration.sum().over("session"), is_switch=(c("level") != c("level").shift()) & ~is_first,
    is_lower=bitrate < bitrate.shift())
playbacks = log.group_by("session").agg(
    c("cdn").first(), c("cell").first(), seconds=duration.sum(), delay=c("stall_s").first(),
    stalls=(c("stall") > 0).sum(), stalled=c("stall").sum(), longest=c("stall").max(),
    since_stall=duration.sum() - ((c("end_s") - duration) * (c("stall") > 0)).max(),
    mean=(bitrate * duration).sum() / duration.sum(), geomean=((bitrate.log() * duration).sum() / duration.sum()).exp(),
    minimum=bitrate.min(), last10=(bitrate * (c("end_s") - c("total_s") + 10).clip(0, duration)).sum() / 10,
    height_mean=(c("height") * duration).sum() / duration.sum(), height_min=c("height").min(),
    switches=c("is_switch").sum(), switches_down=(c("is_switch") & c("is_lower")).sum())
mos = 1 + 4 / (1 + 620 / c("geomean")) * ((c("stalls") + c("stalled") + c("delay")) / -c("seconds")).exp()
print(playbacks.with_columns(mos=mos).drop("session", "cell").group_by("cdn").mean().collect())
"""
# A process inherits its parent's peak memory, so a small one in between does the measuring.


def create_trace(seconds=600):
    rates = 1.5e6 * np.random.default_rng(0).lognormal(0, 0.8, seconds)
    return pd.DataFrame({"end_s": np.arange(1.0, seconds + 1), "rate_bps": rates})


def play_in_python(ends, rates, start_time):
    """Play one playback under the throughput rule, as a plain loop."""
    interval = next(index for index, end in enumerate(ends) if end > start_time)
    time = start_time
    buffer = 0.0
    throughputs = []
    log = []
    for _ in range(SEGMENTS_PER_PLAYBACK):
        recent = throughputs[-5:]
        estimate = 0.9 * len(recent) / sum(1 / rate for rate in recent) if recent else 0
        kbps = max([rate for rate in LADDER_KBPS if rate <= estimate], default=LADDER_KBPS[0])
        remaining_bits = 4000.0 * kbps
        download_time = 0.0
        while remaining_bits > 0:
            while time >= ends[interval]:
                interval += 1
                if interval == len(ends):
                    interval = 0
                    time -= ends[-1]
            step = min(ends[interval] - time, remaining_bits / rates[interval])
            remaining_bits = remaining_bits - step * rates[interval] if step == ends[interval] - time else 0
            time += step
            download_time += step
        log.append((kbps, max(download_time - buffer, 0), buffer))
        throughputs.append(4 * kbps / download_time)
        buffer = max(buffer - download_time, 0) + 4
        time += max(buffer - 26, 0)
        buffer = min(buffer, 26)
    return log


def measure_player():
    trace = create_trace()
    ends = trace["end_s"].tolist()
    rates = trace["rate_bps"].tolist()
    first_log = playback.simulate(trace, ladder=LADDER_KBPS, playbacks=1).log
    assert np.allclose(first_log[["bitrate_kbps", "stall_s", "buffer_s"]], play_in_python(ends, rates, 0), atol=1e-3)
    rows = []
    for count in (100, 10_000, 100_000):
        starts = np.random.default_rng(0).uniform(0, 600, min(count, 10_000)).tolist()
        loop_s = (
            measure_cpu_time(lambda: [play_in_python(ends, rates, start) for start in starts])[1] * count / len(starts)
        )
        player_s = measure_cpu_time(lambda: playback.simulate(trace, ladder=LADDER_KBPS, playbacks=count), 3)[1]
        scored_s = measure_cpu_time(lambda: playback.simulate(trace, ladder=LADDER_KBPS, playbacks=count).variants, 2)[
            1
        ]
        rows.append(
            {"playbacks": count, "cpu_s": player_s, "loop over ours": loop_s / player_s, "with MOS": loop_s / scored_s}
        )
    print_table(rows)


def measure_python_process(python, *arguments, repeats=1):
    """Return the least CPU seconds and peak megabytes of a Python process; NaN if it fails."""
    try:
        cpu_s, _, peak_mb = np.min([measure_process(python, *arguments) for _ in range(repeats)], axis=0)
    except subprocess.CalledProcessError:
        return np.nan, np.nan
    return cpu_s, peak_mb


def create_log(row_count):
    log = playback.simulate(create_trace(), playbacks=row_count // SEGMENTS_PER_PLAYBACK).log
    times = log[["stall_s", "request_s", "buffer_s"]].astype(float).round(3)
    cell_ids = np.random.default_rng(0).integers(200, size=len(log))[log["session"].cat.codes]
    return log.drop(columns=["ladder", "rule", "trace"]).assign(
        **times,
        cdn=pd.Categorical.from_codes(cell_ids % 4, list("abcd")),
        cell=pd.Categorical.from_codes(cell_ids // 4, [f"cell{number}" for number in range(50)]),
    )


def convert_to_cmcd(log):
    texts = log[["segment", "session"]].assign(br=log["bitrate_kbps"].astype(int)).astype("str")
    buffer = (100 * (10 * log["buffer_s"]).round()).astype(int).astype("str")
    flag = pd.Series(np.where(log["stall_s"].shift().gt(0) & (log["segment"] > 1), "bs%2C", ""), dtype="str")
    url = "/v" + texts["segment"] + ".m4s?CMCD=bl%3D" + buffer + "%2Cbr%3D" + texts["br"] + "%2C" + flag
    url += "d%3D4000%2Cot%3Dv%2Csid%3D%22" + texts["session"] + "%22"
    return pd.DataFrame({"timestamp": (1.7e9 + log["request_s"]).round(3), "cdn": log["cdn"], "url": url})


def measure_logs(row_counts=(10**6, 10**7)):
    peer_python = os.environ.get("PEER_PYTHON", sys.executable)
    rows = []
    for row_count in row_counts:
        log = create_log(row_count)
        repeats = 3 if row_count <= 10**6 else 1
        for name in ("log.parquet", "log.csv", *(("shuffled.csv", "cmcd.csv") if row_count <= 10**6 else ())):
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory) / name
                table = {"shuffled.csv": log.sample, "cmcd.csv": lambda **_: convert_to_cmcd(log)}.get(name)
                table = log if table is None else table(frac=1, random_state=0)
                qoelab.write_table(table.astype(dict.fromkeys(table.select_dtypes("category"), "str")), path)
                command = ("-m", "qoelab", "playback", "score", path, "--by", "cdn")
                cpu_s, peak_mb = measure_python_process(sys.executable, *command, repeats=repeats)
                row = {"rows": row_count, "log": name, "cpu_s": cpu_s, "MB": peak_mb}
                for peer, script in {"DuckDB": DUCKDB_SCRIPT, "Polars": POLARS_SCRIPT}.items():
                    peer_s, peer_mb = measure_python_process(peer_python, "-c", script, path, repeats=repeats)
                    row |= {f"ours over {peer}": cpu_s / peer_s, f"{peer} MB": peer_mb}
                rows.append(row)
    print_table(rows)


def load_rated_logs(directory):
    """Yield the name, log, stalls and ratings of each rated data set. A session is one log on one device."""
    ratings = pd.read_csv(directory / "p1203.csv").rename(columns={"session": "stream"})
    ratings["session"] = ratings["stream"] + " " + ratings["device"]
    keys = ratings[["stream", "session", "device"]]
    log, stalls = (
        keys.merge(pd.read_csv(directory / name).rename(columns={"session": "stream"})).drop(columns="stream")
        for name in ("p1203_seconds.csv", "p1203_stalls.csv")
    )
    yield "P.1203", log, stalls, ratings
    for name, file_name in (("SQoE-I", "waterloo_sqoe1"), ("SQoE-IV", "waterloo_sqoe4")):
        ratings = pd.read_csv(directory / f"{file_name}.csv").assign(database=name)
        log = pd.read_csv(directory / f"{file_name}_segments.csv").merge(ratings[["session", "device", "codec"]])
        ratings["mos"] = 1 + ratings["mos"] / 25
        yield from vary_metrics(name, log, ratings)
    ratings = pd.read_csv(directory / "avt_uhd1.csv").assign(session=lambda table: table.index.astype("str"))
    log = ratings[["session", "codec", "bitrate_kbps", "height", "fps", *METRICS]].assign(duration_s=10, stall_s=0)
    yield from vary_metrics("AVT", log, ratings.assign(database=ratings["test"]))


def vary_metrics(name, log, ratings):
    """Yield a data set without metrics, with each one, and with all."""
    yield name, log.drop(columns=METRICS), None, ratings
    for metric in METRICS:
        yield f"{name} with {metric}", log.drop(columns=[other for other in METRICS if other != metric]), None, ratings
    yield f"{name} with all three", log, None, ratings


def measure_calibrated_coverage(features, ratings, draw_count=40):
    """Return the coverage of the calibrated intervals on the playbacks that were not used for calibration."""
    if len(ratings) < 2 * CALIBRATION_RATING_COUNT:
        return np.nan
    coverages = []
    for seed in range(draw_count):
        training = ratings.sample(CALIBRATION_RATING_COUNT, random_state=seed)
        sessions = playback.score(features, calibrate=training[["session", "mos"]]).sessions
        test = ratings.drop(training.index).merge(sessions[["session", "low", "high"]])
        coverages.append(test["mos"].between(test["low"], test["high"]).mean())
    return np.mean(coverages)


def measure_accuracy():
    directory = Path(os.environ["QOELAB_SHARED"]) / "data/predict"
    rows = []
    for name, log, stalls, ratings in load_rated_logs(directory):
        features = playback.features(log, stalls=stalls)
        scores = playback.score(features).sessions[["session", "mos", "low", "high"]]
        rated = ratings.merge(scores.rename(columns={"mos": "score"}))
        databases = rated.groupby("database") if rated["database"].nunique() > 1 else ()
        for label, part in itertools.chain([(name, rated)], databases):
            row = {"data": label, "rows": len(part), "PCC": part["score"].corr(part["mos"])}
            row["mode 0 PCC"] = part["p1203_mode0"].corr(part["mos"]) if "p1203_mode0" in part else np.nan
            row["RMSE"] = np.sqrt(np.mean((part["score"] - part["mos"]) ** 2))
            row["coverage"] = part["mos"].between(part["low"], part["high"]).mean()
            row["calibrated"] = measure_calibrated_coverage(features, part[["session", "mos"]])
            rows.append(row)
    print_table(rows)


def measure_trained_models():
    directory = Path(os.environ["QOELAB_SHARED"]) / "data/predict"
    for name, log, stalls in (
        ("p1203", "p1203_seconds", "p1203_stalls"),
        ("waterloo_sqoe4", "waterloo_sqoe4_segments", None),
    ):
        features = playback.features(directory / f"{log}.csv", stalls=stalls and directory / f"{stalls}.csv")
        table = pd.read_csv(directory / f"{name}.csv").filter(["session", "content", "device", "codec", "mos", "fold"])
        print(
            name, "RMSE", predict.fit(table, join=features.sessions, on="session", target="mos", folds="fold").cv.rmse
        )


if __name__ == "__main__":
    parts = {"player": [measure_player], "logs": [measure_logs], "accuracy": [measure_accuracy, measure_trained_models]}
    for part in sys.argv[1:] or ["player", "logs", *(["accuracy"] if "QOELAB_SHARED" in os.environ else [])]:
        for measure in parts[part]:
            measure()
