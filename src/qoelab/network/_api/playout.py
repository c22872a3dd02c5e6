"""Playout control on a simulated scenario."""

import math
from collections.abc import Sequence

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.network._algorithms.playout import compare_schemes, extract_media_flows
from qoelab.network._algorithms.workload import build_workload
from qoelab.network._api.simulate import simulate_scenario
from qoelab.network._options import DEFAULT_HAPTIC_MS, DEFAULT_PLAYOUT_BUFFERS_MS, DEFAULT_PLAYOUT_SCENARIO
from qoelab.network._readers.scenario import ScenarioSource, open_scenario
from qoelab.network._results.summaries import Playout

_MAX_BUFFER_COUNT = 100


def playout(
    scenario: ScenarioSource = DEFAULT_PLAYOUT_SCENARIO,
    *,
    buffers_ms: Sequence[float] = DEFAULT_PLAYOUT_BUFFERS_MS,
    haptic_ms: float = DEFAULT_HAPTIC_MS,
    loss: float | None = None,
    duration_s: float | None = None,
    seed: int = 0,
) -> Playout:
    """Compare buffering times for a scenario's media, under Tasaka's schemes BUF and MAB.

    BUF buffers all media for the same time. MAB (media-adaptive buffering) keeps haptic streams at `haptic_ms`.

    Parameters
    ----------
    scenario : path, dict or str, default "tasaka"
        As in `simulate`. Its media are its videos and the flows that have a ``medium``.
    buffers_ms : list of float, default (20, 40, 60, 100, 150)
        The buffering times.
    haptic_ms : float, default 10
        The buffering time of haptic streams under MAB.
    loss, duration_s : float, optional
        As in `simulate`.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Playout
        The slice arrival ratio, output delay and skew of each flow, for each scheme and buffering time.

    Examples
    --------
    >>> from qoelab import network
    >>> media = network.playout("tasaka", buffers_ms=[100], duration_s=2).media
    >>> media.query("flow == 'haptic'")[["scheme", "buffer_ms"]].to_numpy().tolist()
    [['BUF', 100], ['MAB', 100]]
    """
    sorted_buffers_ms = _resolve_buffers(buffers_ms)
    if not 0 <= haptic_ms < math.inf:
        raise InputError(t"{Option('haptic_ms')} must be a time of 0 or more milliseconds, not {haptic_ms!r}.")
    network = open_scenario(scenario).apply_overrides(loss=loss, duration_s=duration_s)
    traffic = simulate_scenario(network, build_workload(network.config, network.label), seed)
    media_flows = extract_media_flows(traffic.log, network.config.flows)
    if not media_flows:
        raise InputError(f'{network.label} has no media. Add a video flow, or medium = "audio" or "haptic" to a flow.')
    origin = Provenance.from_call(
        "network.playout",
        network.label,
        network.input_paths,
        buffers_ms=sorted_buffers_ms,
        haptic_ms=haptic_ms,
        loss=loss,
        duration_s=duration_s,
        seed=seed,
    )
    return Playout(media=compare_schemes(media_flows, sorted_buffers_ms, haptic_ms), notes=traffic.notes, origin=origin)


def _resolve_buffers(buffers_ms: Sequence[float]) -> list[float]:
    """Return the distinct buffering times in ascending order."""
    values = np.unique(buffers_ms)
    is_valid = np.issubdtype(values.dtype, np.number) and ((values >= 0) & np.isfinite(values)).all()
    if not is_valid or not 0 < len(values) <= _MAX_BUFFER_COUNT:
        raise InputError(
            t"{Option('buffers_ms')} must be 1 to {_MAX_BUFFER_COUNT} times of 0 or more milliseconds, "
            t"not {str(buffers_ms)[:60]}."
        )
    return list(values.tolist())
