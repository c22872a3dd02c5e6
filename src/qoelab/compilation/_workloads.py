"""For each area, a small analysis of simulated data that calls its usual kernels with their usual argument types."""

import gc
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import qoelab
from qoelab.core.execution.jit import load_backend

_EEG_RATE_HZ = 250
#: Enough rows for `predict.score` to use its SIMD kernels.
_LARGE_BATCH_ROW_COUNT = 100_000
_QUESTIONNAIRE_MODEL = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A\n"


def _run_sem() -> None:
    answers = qoelab.sem.simulate(_QUESTIONNAIRE_MODEL, subjects=12, conditions=3).answers
    qoelab.sem.direction(answers, model=_QUESTIONNAIRE_MODEL, chains=2, draws=100, jobs=1)
    qoelab.sem.fit(answers, model=_QUESTIONNAIRE_MODEL, chains=2, draws=100, jobs=1)


def _run_video() -> None:
    reference = np.random.default_rng(0).integers(16, 200, (12, 176, 176, 3), dtype=np.uint8)
    qoelab.video.compare(reference, reference + 1, metrics="psnr,ssim,ms_ssim,vqm,vqm_dct,siti", fps=25, jobs=1)


def _run_scaling() -> None:
    qoelab.scaling.conjoint(qoelab.scaling.simulate().trials, jobs=1)


def _run_bootstrap() -> None:
    qoelab.scaling.conjoint(qoelab.scaling.simulate().trials, bootstrap=100, jobs=1)


def _run_ratings() -> None:
    qoelab.ratings.scores(qoelab.ratings.simulate(stimuli=12, subjects=8).votes).build_content()


def _run_designed_test() -> None:
    votes = qoelab.ratings.design(contents=4, conditions=4, subjects=8).playlists
    votes["score"] = np.random.default_rng(0).integers(1, 6, len(votes))
    qoelab.ratings.compare(votes, by="condition")
    qoelab.ratings.effects(votes, factors="condition")


def _run_predict() -> None:
    table = qoelab.predict.simulate(contents=6, conditions=8)
    qoelab.predict.score(qoelab.predict.fit(table, target="mos", jobs=1), table)


def _run_large_batch_and_bayes_network() -> None:
    table = qoelab.predict.simulate(contents=6, conditions=8)
    batch = table.sample(_LARGE_BATCH_ROW_COUNT, replace=True, random_state=0)
    qoelab.predict.score(qoelab.predict.fit(table, target="mos", jobs=1), batch, jobs=1)
    qoelab.predict.fit(table, target="mos", features="vmaf", model="bayes-net", jobs=1)


def _run_network() -> None:
    qoelab.network.simulate("diffserv", duration_s=1).build_content()


def _run_physio() -> None:
    """Use a text recording, since the formats of `physio.simulate` need an extra."""
    samples = np.random.default_rng(0).normal(0, 10, (12 * _EEG_RATE_HZ, 3))
    samples[::_EEG_RATE_HZ, 2] = 1000  # a heartbeat each second
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(Path(directory, "recording.csv"), samples, "%.3f", ",", header="O1,O2,ECG", comments="")
        trials_path = Path(directory, "trials.csv")
        trials_path.write_text("subject,file\nsimulated,recording.csv\n")
        qoelab.physio.features(trials_path, rate=_EEG_RATE_HZ, unit="uV")


def _run_playback() -> None:
    for traces in ([1000], [1000, 3000]):  # the records of one trace among several are not contiguous
        qoelab.playback.simulate(traces, playbacks=4, seconds=20)


#: The slowest to compile comes first, so that parallel workers finish together.
WORKLOADS: dict[str, Callable[[], None]] = {
    "sem": _run_sem,
    "video": _run_video,
    "scaling": _run_scaling,
    "ratings": _run_ratings,
    "predict": _run_predict,
    "network": _run_network,
    "physio": _run_physio,
    "playback": _run_playback,
}
#: For the kernels of less usual commands and options, which the demo does not wait for.
FURTHER_WORKLOADS: dict[str, Callable[[], None]] = {
    "scaling": _run_bootstrap,
    "ratings": _run_designed_test,
    "predict": _run_large_batch_and_bayes_network,
}


def run_workloads(areas: Sequence[str], *, includes_further: bool) -> None:
    """Run the workloads of `areas`, in a process that does nothing else."""
    gc.disable()  # the compiler allocates millions of objects, and the process is short-lived
    qoelab.show_progress(False)
    load_backend()
    for area in areas:
        WORKLOADS[area]()
        if includes_further and area in FURTHER_WORKLOADS:
            FURTHER_WORKLOADS[area]()
