"""The thread pools of the linear algebra libraries, which must not compete with the workers of a parallel map."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def limit_thread_pools() -> AbstractContextManager[object]:
    """Limit each loaded library to one thread. If the result is used in a ``with`` statement, the limit ends there."""
    limiter: AbstractContextManager[object] = _find_thread_pools(len(sys.modules)).limit(limits=1)
    return limiter


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Search the loaded libraries, which takes milliseconds, again only if an import has changed `module_count`."""
    return ThreadpoolController()
