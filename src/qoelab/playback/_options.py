"""The options of the playback functions and their defaults, shared with the command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.validation import check_number_range, check_seed

if TYPE_CHECKING:
    from qoelab.core.tables.missing import MissingCodes
    from qoelab.core.tables.read import TableSource

type Names = str | Sequence[str]

DEFAULT_LADDER = "235@240,560@360,1050@480,2350@720,4300@1080"
DEFAULT_RULE = "throughput"
RULE_NAMES = ("throughput", "buffer", "bola")
DEFAULT_PLAYBACKS_PER_TRACE = 20
MAX_SIMULATED_SEGMENTS = 50_000_000
MAX_VARIANT_COUNT = 50
#: With fewer traces, the intervals of a simulation are across starting points instead of across traces.
MIN_TRACES_AS_UNITS = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class LogOptions:
    """How to read a log. `qoelab.playback.features` documents each field."""

    stalls: TableSource | None = None
    session: Names | None = None
    columns: Mapping[str, str] | None = None
    segment_duration: float | None = None
    join: TableSource | None = None
    on: Names | None = None
    sheet: str | None = None
    decimal: str | None = None
    missing: MissingCodes | None = None
    encoding: str | None = None
    temp_directory: FilePath | None = None

    def __post_init__(self) -> None:
        if self.segment_duration is not None:
            check_number_range(self.segment_duration, "segment_duration", 0.01, 3600)

    def get_explicit_values(self) -> dict[str, object]:
        """Return the fields that are set, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def check_unset(self) -> None:
        """Raise `InputError` if a field is set, for a log that has been read already."""
        for name in self.get_explicit_values():
            raise InputError(t"This log has been read already. Pass {Option(name)} to features() instead.")


@dataclass(frozen=True, kw_only=True)
class PlayerOptions:
    """The simulated player and its media. `qoelab.playback.simulate` documents each field."""

    seconds: float = 300
    segment_duration: float = 4
    buffer: float = 30
    rtt_ms: float = 0
    seed: int = 0

    def __post_init__(self) -> None:
        check_seed(self.seed)
        check_number_range(self.segment_duration, "segment_duration", 0.1, 60)
        check_number_range(self.seconds, "seconds", 0.1, 1e6)
        check_number_range(self.buffer, "buffer", 2 * self.segment_duration, 1e6)
        check_number_range(self.rtt_ms, "rtt_ms", 0, 10_000)
