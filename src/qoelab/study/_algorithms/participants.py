"""The table of participants, for the export and the experimenter's page."""

from collections.abc import Sequence

import pandas as pd

from qoelab.study._algorithms.design import StudyDesign
from qoelab.study._algorithms.export import format_time
from qoelab.study._algorithms.records import Participant
from qoelab.study._algorithms.screening import REJECTING_EXCLUSIONS, find_exclusion
from qoelab.study._options.config import StudyConfig

_COLUMNS = (
    *("subject", "status", "screening", "payment", "completion_code", "answered", "trial_count", "minutes"),
    *("started_utc", "screen", "pixel_ratio", "refresh_hz", "has_touch"),
)


def tabulate_participants(
    participants: Sequence[Participant], design: StudyDesign, config: StudyConfig, now: float
) -> pd.DataFrame:
    """Tabulate the status, screening, progress and device of each participant at the time `now`."""
    rows = []
    for participant in participants:
        exclusion = find_exclusion(participant, design, config.crowd)
        idle_minutes = (now - participant.updated_at) / 60
        is_abandoned = participant.status == "active" and idle_minutes > config.design.abandon_after_minutes
        payment = "reject" if exclusion in REJECTING_EXCLUSIONS else "approve"
        device = participant.device
        rows.append(
            {
                "subject": participant.subject,
                "status": "abandoned" if is_abandoned else participant.status,
                "screening": exclusion,
                "payment": payment if participant.status == "completed" else None,
                "completion_code": participant.completion_code if participant.status == "completed" else None,
                "answered": len(participant.answers),
                "trial_count": len(participant.trials),
                "minutes": round((participant.updated_at - participant.started_at) / 60, 1),
                "started_utc": format_time(participant.started_at),
                "screen": f"{device.screen_width}x{device.screen_height}",
                "pixel_ratio": device.pixel_ratio,
                "refresh_hz": device.refresh_hz,
                "has_touch": device.has_touch,
            }
        )
    return pd.DataFrame(rows, columns=list(_COLUMNS))
