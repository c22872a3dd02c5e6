"""The schema of a scenario's links and queues. The field names are stored in sweep directories."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from qoelab.core.formatting import format_list
from qoelab.core.io.config import Config
from qoelab.network._options.fields import ANY_CASE, Probability

BitRate = Annotated[float, Field(ge=100, le=1e13)]
Seconds = Annotated[float, Field(ge=0, le=1e6)]
QueueLength = Annotated[float, Field(ge=0, le=1e7)]
AverageWeight = Annotated[float, Field(gt=0, le=1)]

_KEYS_BY_QUEUE_TYPE = {
    "red": {"min_th", "max_th", "max_p", "avg_weight", "gentle"},
    "classful": {"scheduler", "queues"},
}


class LinkConfig(Config):
    """An access or egress link, which has an unbounded queue and no loss."""

    rate_bps: BitRate = 100e6
    delay_s: Seconds = 0.001


class RedThresholds(Config):
    """The drop profile of random early detection (RED)."""

    min_th: QueueLength | None = None
    max_th: QueueLength | None = None
    max_p: Probability = 0.1

    def check_thresholds(self) -> None:
        """Raise `ValueError` unless both thresholds are set and in order."""
        if self.min_th is None or self.max_th is None or self.min_th > self.max_th:
            raise ValueError("RED and WRED need min_th and max_th, with min_th no greater than max_th")


class TrafficClassConfig(RedThresholds):
    """A traffic class, with its drop profile under weighted RED."""

    name: str


class ClassQueueConfig(Config):
    """One queue of a classful bottleneck."""

    drop: Annotated[Literal["droptail", "wred"], ANY_CASE] = "droptail"
    weight: Annotated[int, Field(ge=1, le=10**6)] = 1
    avg_weight: AverageWeight = 0.002
    idle_rule: Annotated[Literal["textbook", "ns2"], ANY_CASE] = "textbook"
    classes: Annotated[list[TrafficClassConfig], Field(min_length=1, max_length=64)]

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        for traffic_class in self.classes:
            if self.drop == "wred":
                traffic_class.check_thresholds()
            elif traffic_class.model_fields_set != {"name"}:
                raise ValueError('thresholds need drop = "wred"')
        return self


class QueueConfig(RedThresholds):
    """The queueing discipline of the bottleneck."""

    type: Annotated[Literal["droptail", "red", "classful"], ANY_CASE] = "droptail"
    limit_packets: Annotated[int, Field(ge=1, le=10**8)] = 100
    mean_packet_bytes: Annotated[float, Field(ge=1)] = 1000
    avg_weight: AverageWeight = 0.002
    gentle: bool = False
    scheduler: Annotated[Literal["priority", "wrr"], ANY_CASE] = "priority"
    queues: Annotated[list[ClassQueueConfig], Field(max_length=64)] = Field(default=[])

    @property
    def classes(self) -> list[TrafficClassConfig]:
        """The traffic classes of all queues, in order."""
        return [traffic_class for queue in self.queues for traffic_class in queue.classes]

    def find_class_index(self, name: str | None) -> int | None:
        """Return the index in `classes` of the class `name`, ignoring letter case if no name is equal, or None."""
        names = [traffic_class.name for traffic_class in self.classes]
        if name is None:
            return None
        if name in names:
            return names.index(name)
        indices = [index for index, other_name in enumerate(names) if other_name.casefold() == name.casefold()]
        return indices[0] if len(indices) == 1 else None

    @model_validator(mode="after")
    def _check_discipline(self) -> Self:
        for queue_type, keys in _KEYS_BY_QUEUE_TYPE.items():
            unexpected_keys = keys & self.model_fields_set
            if self.type != queue_type and unexpected_keys:
                raise ValueError(f'{format_list(sorted(unexpected_keys))} would need type = "{queue_type}"')
        if self.type == "red":
            self.check_thresholds()
        if self.scheduler == "priority" and len({queue.weight for queue in self.queues}) > 1:
            raise ValueError('weights need scheduler = "wrr"')
        profiles: list[RedThresholds] = [self, *self.classes]
        if any((profile.min_th or 0) > self.limit_packets for profile in profiles):
            raise ValueError(f"min_th is above limit_packets ({self.limit_packets}), so it would have no effect")
        names = [traffic_class.name for traffic_class in self.classes]
        if self.type == "classful" and not 0 < len(names) == len(set(names)):
            raise ValueError("a classful queue needs queues, and each class in only one of them")
        return self


class GilbertElliottConfig(Config):
    """A two-state Markov model of packet loss."""

    good_to_bad: Probability
    bad_to_good: Probability
    loss_good: Probability = 0.0
    loss_bad: Probability = 1.0


class LossModel(NamedTuple):
    """The transition and loss probabilities of the Gilbert-Elliott model, to which every loss setting reduces."""

    good_to_bad: float
    bad_to_good: float
    loss_good: float
    loss_bad: float


class BottleneckConfig(Config):
    """The link that all flows share."""

    rate_bps: BitRate | None = None
    rate_file: str | None = None
    rate_start_s: Seconds = 0.0
    delay_s: Seconds = 0.005
    loss: Probability = 0.0
    burst_packets: Annotated[float, Field(ge=1, le=1e6)] | None = None
    gilbert_elliott: GilbertElliottConfig | None = None
    queue: QueueConfig = Field(default_factory=QueueConfig)

    @property
    def loss_model(self) -> LossModel:
        """The loss settings as a Markov chain."""
        if self.gilbert_elliott:
            return LossModel(**self.gilbert_elliott.model_dump())
        if self.burst_packets:
            good_to_bad = self.loss / (1 - self.loss) / self.burst_packets
            return LossModel(good_to_bad, bad_to_good=1 / self.burst_packets, loss_good=0.0, loss_bad=1.0)
        return LossModel(good_to_bad=0.0, bad_to_good=1.0, loss_good=self.loss, loss_bad=1.0)

    @property
    def mean_loss(self) -> float:
        """The stationary loss probability."""
        model = self.gilbert_elliott
        if model is None:
            return self.loss
        if not model.good_to_bad:
            return model.loss_good
        weighted_loss = model.good_to_bad * model.loss_bad + model.bad_to_good * model.loss_good
        return weighted_loss / (model.good_to_bad + model.bad_to_good)

    @model_validator(mode="after")
    def _check_rate_and_loss(self) -> Self:
        if (self.rate_bps is None) == (self.rate_file is None):
            raise ValueError("set either rate_bps, or a bandwidth trace as rate_file")
        if self.rate_start_s and not self.rate_file:
            raise ValueError("rate_start_s needs a rate_file")
        if self.gilbert_elliott and (self.loss or self.burst_packets):
            raise ValueError("set either loss with burst_packets, or gilbert_elliott")
        if self.burst_packets and self.loss > self.burst_packets * (1 - self.loss):
            raise ValueError(
                f"burst_packets = {self.burst_packets:g} cannot give loss = {self.loss:g}. Increase burst_packets"
            )
        return self
