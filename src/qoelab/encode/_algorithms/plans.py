"""Plans: generators that yield batches of requests, and receive a measurement for each.

The batches of a plan depend only on earlier measurements, never on the number of workers or on the order in which
they finish. A job therefore gives the same result on any machine, and resumes by replaying stored measurements.
"""

import itertools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qoelab.encode._options import Codec


class Request(NamedTuple):
    """An encode to make and score."""

    codec: Codec
    height: int
    crf: float
    is_estimate: bool = False  #: whether part of the frames suffices


@dataclass(frozen=True)
class Measurement:
    """The outcome of a `Request`."""

    request: Request
    bitrate_kbps: float
    quality: float

    @property
    def crf(self) -> float:
        """The CRF of the request."""
        return self.request.crf


type Plan[Outcome] = Generator[list[Request], list[Measurement], Outcome]
type BatchMeasurer = Callable[[list[Request]], list[Measurement]]


def run_plan[Outcome](plan: Plan[Outcome], measure_batch: BatchMeasurer) -> Outcome:
    """Answer the requests of `plan` until it returns."""
    try:
        requests = next(plan)
        while True:
            requests = plan.send(measure_batch(requests))
    except StopIteration as stop:
        outcome: Outcome = stop.value
        return outcome


def merge_plans[Outcome](plans: Sequence[Plan[Outcome]]) -> Plan[list[Outcome]]:
    """Advance independent `plans` together, so that their requests share batches. Return their outcomes in order."""
    outcomes: dict[int, Outcome] = {}
    responses: dict[int, list[Measurement] | None] = dict.fromkeys(range(len(plans)))
    while True:
        batches = {}
        for index, response in responses.items():
            try:
                batches[index] = next(plans[index]) if response is None else plans[index].send(response)
            except StopIteration as stop:
                outcomes[index] = stop.value
        if not batches:
            return [outcomes[index] for index in range(len(plans))]
        measurements = iter((yield [request for batch in batches.values() for request in batch]))
        responses = {index: list(itertools.islice(measurements, len(batch))) for index, batch in batches.items()}
