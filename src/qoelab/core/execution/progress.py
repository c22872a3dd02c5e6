"""Progress bars and status messages on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

_PROGRESS_BAR_DELAY_S = 0.5

_is_enabled = True


def show_progress(enabled: bool) -> None:
    """Turn progress bars and status messages, such as the notice of a first compilation, on or off.

    Parameters
    ----------
    enabled : bool
        Whether to write them to standard error. Progress bars appear only on a terminal.

    Returns
    -------
    None

    Examples
    --------
    >>> import qoelab
    >>> qoelab.show_progress(False)
    >>> qoelab.show_progress(True)
    """
    global _is_enabled
    _is_enabled = enabled


def print_status(message: str) -> None:
    """Print a status message to standard error, unless progress output is off."""
    if _is_enabled:
        print(message, file=sys.stderr, flush=True)


def track_progress[T](items: Iterable[T], total: int | None, label: str | None) -> Iterator[T]:
    """Yield `items`, and display a progress bar with `label` once they have taken a noticeable time."""
    if label is None or not (_is_enabled and sys.stderr.isatty()):
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    start_time = time.monotonic()
    progress_bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task_id = progress_bar.add_task(label, total=total)
    with ExitStack() as stack:
        for item in items:
            progress_bar.advance(task_id)
            if not progress_bar.live.is_started and time.monotonic() - start_time > _PROGRESS_BAR_DELAY_S:
                stack.enter_context(progress_bar)
            yield item
