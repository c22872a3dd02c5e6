"""Runs an ASGI application on a socket, in the foreground or in a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from qoelab.core.errors import InputError
from qoelab.core.messages import Option

_BACKLOG = 2048
_MAX_CONNECTION_COUNT = 10_000
_SHUTDOWN_TIMEOUT_S = 5


def open_socket(host: str, port: int) -> socket.socket:
    """Listen on `host` and `port`. Port 0 selects a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise InputError(
            t"Cannot listen on {host}, port {port} ({error}). Set another {Option('port')} or {Option('host')}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit this
    return listener


def format_url(listener: socket.socket) -> str:
    """Return the URL at which a browser on this machine reaches `listener`."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def create_server(app: ASGIApp) -> uvicorn.Server:
    """Configure uvicorn without an access log, which would record the platform ids in participants' links."""
    config = uvicorn.Config(
        app,
        access_log=False,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        server_header=False,
        backlog=_BACKLOG,
        limit_concurrency=_MAX_CONNECTION_COUNT,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
    )
    return uvicorn.Server(config)


@contextmanager
def serve_in_background(app: ASGIApp) -> Iterator[str]:
    """Serve `app` on a free loopback port for the duration of the block, and yield its URL."""
    server = create_server(app)
    with open_socket("127.0.0.1", 0) as listener:
        url = format_url(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
