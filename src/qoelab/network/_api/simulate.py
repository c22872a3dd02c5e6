"""Packet-level simulation of a scenario."""

from qoelab.core.result import Provenance
from qoelab.core.validation import check_seed
from qoelab.network._algorithms.simulation import simulate_workload
from qoelab.network._algorithms.workload import Workload, build_workload
from qoelab.network._options import check_buffer
from qoelab.network._readers.scenario import Scenario, ScenarioSource, open_scenario
from qoelab.network._results.traffic import Traffic


def simulate(
    scenario: ScenarioSource,
    *,
    loss: float | None = None,
    duration_s: float | None = None,
    buffer_ms: float | None = None,
    seed: int = 0,
) -> Traffic:
    """Simulate every packet of a scenario.

    Parameters
    ----------
    scenario : path, dict or str
        A TOML or JSON file, its content, or ``"besteffort"``, ``"diffserv"`` or ``"tasaka"``.
    loss : float, optional
        The fraction of packets that the bottleneck loses at random; by default the scenario's.
    duration_s : float, optional
        The time for which the sources send; by default the scenario's.
    buffer_ms : float, optional
        The playout buffer. Video packets and frames with a longer delay count as lost.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Traffic
        Every packet, and the loss, delay, jitter and throughput of each flow.

    Examples
    --------
    A source that sends at twice the rate of the bottleneck loses half of its packets:

    >>> from qoelab import network
    >>> flow = {"name": "load", "type": "cbr", "rate_bps": 2e6}
    >>> traffic = network.simulate({"bottleneck": {"rate_bps": 1e6}, "flows": [flow]}, duration_s=100)
    >>> traffic.flows["loss"].round(2).tolist()
    [0.5]
    """
    check_buffer(buffer_ms)
    network = open_scenario(scenario).apply_overrides(loss=loss, duration_s=duration_s)
    origin = Provenance.from_call(
        "network.simulate",
        network.label,
        network.input_paths,
        loss=loss,
        duration_s=duration_s,
        buffer_ms=buffer_ms,
        seed=seed,
    )
    return simulate_scenario(network, build_workload(network.config, network.label), seed, buffer_ms, origin)


def simulate_scenario(
    scenario: Scenario, workload: Workload, seed: int, buffer_ms: float | None = None, origin: Provenance | None = None
) -> Traffic:
    """Read the files that `scenario` refers to, and simulate `workload` on its links."""
    check_seed(seed)
    rate = scenario.read_rate_schedule()
    file_traces = scenario.read_file_traces(workload.background_flows)
    output = simulate_workload(scenario.config, workload, rate, file_traces, seed)
    return Traffic(
        kind="simulation",
        log=output.log,
        scenario_name=scenario.name,
        buffer_ms=buffer_ms,
        deadlines_s=scenario.config.deadlines_s,
        goodput_bps=output.goodput_bps,
        notes=tuple(output.notes),
        origin=origin or Provenance(),
    )
