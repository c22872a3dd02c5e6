"""The limits on the size and the rate of requests."""

import time
from dataclasses import dataclass

MAX_BODY_BYTES = 2**18

_MAX_TRACKED_KEY_COUNT = 200_000


@dataclass(frozen=True)
class Rate:
    """A sustained number of requests a second, and the number that may come at once."""

    per_second: float
    burst: int


#: For one participant. A trial takes at most 14 requests.
PARTICIPANT_RATE = Rate(50, 600)
#: For one client address, which a whole class or company may share.
REGISTRATION_RATE = Rate(2, 1000)
FAILED_AUTHENTICATION_RATE = Rate(5, 1000)


class RateLimiter:
    """A token bucket for each key."""

    def __init__(self, rate: Rate) -> None:
        self._rate = rate
        self._buckets: dict[object, tuple[float, float]] = {}

    def allow_request(self, key: object) -> bool:
        """Take one token from the bucket of `key`. Return False if it is empty."""
        now = time.monotonic()
        token_count, last_time = self._buckets.pop(key, (self._rate.burst, now))
        token_count = min(self._rate.burst, token_count + (now - last_time) * self._rate.per_second)
        is_allowed = token_count >= 1
        self._buckets[key] = (token_count - is_allowed, now)
        if len(self._buckets) > _MAX_TRACKED_KEY_COUNT:
            del self._buckets[next(iter(self._buckets))]  # the least recently used
        return is_allowed
