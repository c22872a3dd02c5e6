"""The schema of a scenario file: a dumbbell network and its flows. The field names are stored in sweep directories."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from qoelab.core.formatting import format_list
from qoelab.core.io.config import Config
from qoelab.core.validation import format_suggestion
from qoelab.network._options import DEFAULT_B_FRAMES, DEFAULT_GOP
from qoelab.network._options.bottleneck import BitRate, BottleneckConfig, LinkConfig, Seconds
from qoelab.network._options.fields import ANY_CASE

FRAME_TYPE_NAMES = ("I", "P", "B")
#: The headers of RTP, UDP and IPv4, and equally those of TCP and IPv4.
HEADER_BYTES = 40
MAX_SOURCE_COUNT = 10_000

PositiveSeconds = Annotated[float, Field(gt=0, le=1e6)]

_REQUIRED_KEYS = {
    "trace": {"file"},
    "video": {"rate_bps"},
    "cbr": {"rate_bps"},
    "poisson": {"rate_bps"},
    "onoff": {"rate_bps", "mean_on_s", "mean_off_s"},
    "tcp": set(),
}
_OPTIONAL_KEYS = {
    "trace": set(),
    "video": {"fps", "gop", "b_frames", "slices"},
    "cbr": {"size_bytes"},
    "poisson": {"size_bytes"},
    "onoff": {"size_bytes"},
    "tcp": {"size_bytes", "max_window_packets"},
}
_TYPE_SPECIFIC_KEYS = set[str]().union(*_REQUIRED_KEYS.values(), *_OPTIONAL_KEYS.values())


class FlowConfig(Config):
    """A group of `count` identical traffic sources."""

    name: Annotated[str, Field(min_length=1)]
    type: Annotated[Literal["trace", "video", "cbr", "onoff", "poisson", "tcp"], ANY_CASE]
    class_: str | dict[str, str] | None = Field(None, alias="class")
    medium: Annotated[Literal["video", "audio", "haptic"], ANY_CASE] | None = None
    count: Annotated[int, Field(ge=1, le=MAX_SOURCE_COUNT)] = 1
    start_s: Seconds = 0.0
    stagger_s: Seconds = 0.0
    file: str = ""
    rate_bps: BitRate = 1e6
    size_bytes: Annotated[int, Field(ge=1, le=65_535)] = 1040
    mean_on_s: PositiveSeconds = 1.0
    mean_off_s: Seconds = 1.0
    max_window_packets: Annotated[int, Field(ge=1, le=100_000)] = 1000
    fps: Annotated[float, Field(ge=1, le=1000)] = 30.0
    gop: Annotated[int, Field(ge=1, le=10_000)] = DEFAULT_GOP
    b_frames: Annotated[int, Field(ge=0, le=16)] = DEFAULT_B_FRAMES
    slices: Annotated[int, Field(ge=1, le=1000)] | None = None

    @property
    def has_frames(self) -> bool:
        """Whether the packets may belong to video frames, so that a clip can replace the flow."""
        return self.type in ("trace", "video")

    def get_class_name(self, frame_type: str) -> str | None:
        """Return the name of the traffic class of the flow's packets in frames of `frame_type`."""
        return self.class_.get(frame_type) if isinstance(self.class_, dict) else self.class_

    @field_validator("class_")
    @classmethod
    def _normalize_frame_types(cls, value: str | dict[str, str] | None) -> str | dict[str, str] | None:
        if not isinstance(value, dict):
            return value
        class_names = {frame_type.upper(): name for frame_type, name in value.items()}
        if len(class_names) < len(value):
            raise ValueError("a frame type is listed twice. Keep one")
        return class_names

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        missing_keys = _REQUIRED_KEYS[self.type] - self.model_fields_set
        if missing_keys:
            raise ValueError(f"a flow of type {self.type} needs {format_list(sorted(missing_keys))}")
        allowed_keys = _REQUIRED_KEYS[self.type] | _OPTIONAL_KEYS[self.type]
        unexpected_keys = (self.model_fields_set & _TYPE_SPECIFIC_KEYS) - allowed_keys
        if unexpected_keys:
            key_list = format_list(sorted(unexpected_keys), conjunction="or")
            raise ValueError(f"a flow of type {self.type} takes no {key_list}")
        if isinstance(self.class_, dict) and not (self.has_frames and self.class_.keys() <= set(FRAME_TYPE_NAMES)):
            raise ValueError("class must be a name or, for a video or a trace, a name for each of I, P and B")
        if self.type == "tcp" and self.size_bytes <= HEADER_BYTES:
            raise ValueError(f"size_bytes includes {HEADER_BYTES} bytes of headers, so it must be larger")
        return self


class ScenarioConfig(Config):
    """The content of a scenario file."""

    name: str = ""
    about: str = ""
    deterministic: bool = False
    duration_s: PositiveSeconds = 10.0
    access: LinkConfig = Field(default_factory=LinkConfig)
    bottleneck: BottleneckConfig
    egress: LinkConfig = Field(default_factory=LinkConfig)
    flows: Annotated[list[FlowConfig], Field(max_length=1000)] = Field(default=[])
    deadlines_s: Annotated[list[PositiveSeconds], Field(max_length=100)] = Field(default=[])

    @model_validator(mode="after")
    def _check_flows(self) -> Self:
        if len({flow.name for flow in self.flows}) < len(self.flows):
            raise ValueError("two flows have the same name. Rename one, or use count")
        if sum(flow.count for flow in self.flows) > MAX_SOURCE_COUNT:
            raise ValueError(f"the flows' counts add up to more than the limit of {MAX_SOURCE_COUNT:,} sources")
        if self.bottleneck.queue.type == "classful":
            for flow in self.flows:
                self._check_class_names(flow)
        return self

    def _check_class_names(self, flow: FlowConfig) -> None:
        queue = self.bottleneck.queue
        class_names = list(flow.class_.values()) if isinstance(flow.class_, dict) else [flow.class_]
        for name in class_names:
            if queue.find_class_index(name) is None:
                known_names = [traffic_class.name for traffic_class in queue.classes]
                suggestion = format_suggestion(name or "?", known_names, "classes")
                raise ValueError(f"flow {flow.name!r} needs a class that a queue has. {suggestion}")
