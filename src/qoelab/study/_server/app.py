"""The HTTP routes. Handlers run on the event loop, so each reads and changes the state without interruption."""

import asyncio
import secrets
import sqlite3
import time
from http import HTTPStatus
from pathlib import Path

import orjson
import pydantic
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qoelab.core.execution.progress import print_status
from qoelab.study._algorithms.answers import Answer, Registration, Submission
from qoelab.study._algorithms.records import Participant
from qoelab.study._server import limits
from qoelab.study._server.coordinator import Coordinator, RequestError
from qoelab.study._server.dashboard import render_dashboard
from qoelab.study._server.views import describe_session, describe_study

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; media-src blob:; base-uri 'none'; form-action 'none'"
)
#: The validators that FileResponse derives from a file would show which trials have the same stimulus.
_MEDIA_HEADERS = {"etag": '"media"', "last-modified": "Thu, 01 Jan 1970 00:00:00 GMT"}
#: The dashboard is recomputed at most this fraction of the time, however many pages ask for it.
_MAX_DASHBOARD_DUTY_CYCLE = 0.1


def create_app(coordinator: Coordinator) -> ASGIApp:
    """Create the ASGI application of one study."""
    handlers = _Handlers(coordinator)
    routes = [
        Route("/api/trials/{number:int}/answer", handlers.put_answer, methods=["PUT"]),
        Route("/api/trials/{number:int}/media/{position:int}", handlers.get_media),
        Route("/api/session", handlers.get_session),
        Route("/api/sessions", handlers.post_session, methods=["POST"]),
        Route("/api/study", handlers.get_study),
        Route("/api/dashboard", handlers.get_dashboard),
        Mount("/", StaticFiles(directory=_STATIC_DIRECTORY, html=True)),
    ]
    exception_handlers = {RequestError: _handle_request_error, sqlite3.OperationalError: _handle_database_error}
    app = Starlette(routes=routes, exception_handlers=exception_handlers, max_body_size=limits.MAX_BODY_BYTES)
    crowd = coordinator.study.config.crowd
    is_framed = crowd is not None and crowd.platform == "mturk"
    return _SecurityHeaders(app, _CONTENT_SECURITY_POLICY + ("" if is_framed else "; frame-ancestors 'none'"))


class _Handlers:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._secret = coordinator.database.read_secret()
        self._study_description = describe_study(coordinator.study)
        self._participant_limiter = limits.RateLimiter(limits.PARTICIPANT_RATE)
        self._registration_limiter = limits.RateLimiter(limits.REGISTRATION_RATE)
        self._failure_limiter = limits.RateLimiter(limits.FAILED_AUTHENTICATION_RATE)
        self._dashboard_lock = asyncio.Lock()
        self._dashboard = b""
        self._dashboard_expiry = 0.0

    async def get_study(self, request: Request) -> Response:
        return _create_json_response(self._study_description)

    async def post_session(self, request: Request) -> Response:
        _limit_rate(self._registration_limiter, _get_client_address(request))
        token, participant = self._coordinator.register_participant(await _parse_body(request, Registration))
        return _create_json_response({"token": token, **describe_session(self._coordinator, participant)})

    async def get_session(self, request: Request) -> Response:
        return _create_json_response(describe_session(self._coordinator, self._authenticate_participant(request)))

    async def get_media(self, request: Request) -> Response:
        trial = self._coordinator.get_open_trial(self._authenticate_participant(request), request.path_params["number"])
        position = request.path_params["position"]
        media = (
            self._coordinator.study.media[trial.stimuli[position]] if trial and position < len(trial.stimuli) else None
        )
        if media is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "wrong_trial")
        return FileResponse(media.path, media_type=media.content_type, headers=_MEDIA_HEADERS)

    async def put_answer(self, request: Request) -> Response:
        answer = await _parse_body(request, Answer)  # the only await, so that the participant's state cannot go stale
        participant = self._authenticate_participant(request)
        self._coordinator.store_answer(participant, request.path_params["number"], answer)
        return _create_json_response(describe_session(self._coordinator, participant))

    async def get_dashboard(self, request: Request) -> Response:
        if not secrets.compare_digest(_get_token(request).encode(), self._secret.encode()):
            _limit_rate(self._failure_limiter, _get_client_address(request))
            raise RequestError(HTTPStatus.UNAUTHORIZED, "wrong_secret")
        async with self._dashboard_lock:
            start_time = time.monotonic()
            if start_time >= self._dashboard_expiry:
                coordinator = self._coordinator
                self._dashboard = await run_in_threadpool(
                    render_dashboard, coordinator.study, coordinator.database.path
                )
                self._dashboard_expiry = start_time + (time.monotonic() - start_time) / _MAX_DASHBOARD_DUTY_CYCLE
        return Response(self._dashboard, media_type="application/json")

    def _authenticate_participant(self, request: Request) -> Participant:
        try:
            participant = self._coordinator.find_participant(_get_token(request))
        except RequestError:
            _limit_rate(self._failure_limiter, _get_client_address(request))
            raise
        _limit_rate(self._participant_limiter, participant.id)
        return participant


class _SecurityHeaders:
    """ASGI middleware that forbids external resources, content sniffing, referrers and caching."""

    def __init__(self, app: ASGIApp, content_security_policy: str) -> None:
        self._app = app
        self._headers = [
            (b"content-security-policy", content_security_policy.encode()),
            (b"x-content-type-options", b"nosniff"),
            (b"referrer-policy", b"no-referrer"),
            (b"cache-control", b"no-store"),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers]
            await send(message)

        await self._app(scope, receive, send_with_headers)


def _get_token(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""


def _limit_rate(limiter: limits.RateLimiter, key: object) -> None:
    if not limiter.allow_request(key):
        raise RequestError(HTTPStatus.TOO_MANY_REQUESTS, "too_many_requests")


async def _parse_body[S: Submission](request: Request, model: type[S]) -> S:
    """Validate a JSON body. Requiring that content type keeps the forms of other sites from posting here."""
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "invalid_request", "The body must be JSON.")
    try:
        return model.model_validate_json(await request.body())
    except ClientDisconnect:
        raise RequestError(HTTPStatus.BAD_REQUEST, "invalid_request", "The body is incomplete.") from None
    except pydantic.ValidationError as error:
        raise RequestError(HTTPStatus.UNPROCESSABLE_CONTENT, "invalid_request", error.errors()[0]["msg"]) from None


def _create_json_response(content: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


async def _handle_request_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestError)
    return _create_json_response({"error": error.code, "detail": str(error)}, error.status)


async def _handle_database_error(request: Request, error: Exception) -> Response:
    """Refuse a request whose transaction failed, as on a full disk. The browser keeps its answer and retries."""
    print_status(f"The study's database cannot be written ({error}). Participants wait until it can.")
    return _create_json_response({"error": "unavailable"}, HTTPStatus.SERVICE_UNAVAILABLE)
