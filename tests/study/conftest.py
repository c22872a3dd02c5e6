"""Small studies, a server in a background thread, and a client of its API."""

import json
import time
from contextlib import ExitStack
from types import SimpleNamespace

import av
import httpx
import numpy as np
import pytest
from PIL import Image

from qoelab.study._api.serving import open_coordinator
from qoelab.study._readers.study_file import read_study_file
from qoelab.study._server.app import create_app
from qoelab.study._server.runner import serve_in_background
from qoelab.study._storage.media import write_audio

#: The gray level of each condition, by which a test can tell from a served file what it presents.
CONDITION_LEVELS = {"original": 200, "mild": 150, "severe": 100, "worst": 50}
DEVICE = {
    "is_suitable": True,
    "screen_width": 1920,
    "screen_height": 1080,
    "pixel_ratio": 1,
    "refresh_hz": 60,
    "has_touch": False,
}


def write_stimulus(path, level):
    if path.suffix == ".png":
        Image.new("L", (96, 64), level).save(path)
    elif path.suffix == ".flac":
        write_audio(path, np.random.default_rng(0).uniform(-1, 1, (1, 9600)) * level / 1000, 48_000)
    else:
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=96, height=64)
            for _ in range(5):
                container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (96, 64), (level,) * 3))))
            container.mux(stream.encode())


@pytest.fixture
def write_study(tmp_path):
    """Write two contents in four conditions, and a study file with `tables` appended. Return the file."""

    def write(method="acr", tables="", *, suffix=".png", stimuli="", design="training_trials = 0", pause_s=0):
        directory = tmp_path / "study"
        (directory / "stimuli").mkdir(parents=True, exist_ok=True)
        for content in ("harbor", "meadow"):
            for condition, level in CONDITION_LEVELS.items():
                write_stimulus(directory / "stimuli" / f"{content}_{condition}{suffix}", level)
        if method == "mlds":
            stimuli += f"levels.condition = {json.dumps(list(CONDITION_LEVELS))}"
        text = f'method = "{method}"\n[stimuli]\ndirectory = "stimuli"\n{stimuli}\n[design]\n{design}\n'
        (directory / "study.toml").write_text(f"{text}[media]\npause_s = {pause_s}\n{tables}", encoding="utf-8")
        return directory / "study.toml"

    return write


@pytest.fixture
def start_server():
    """Serve a study until the test ends or `stop` is called."""
    with ExitStack() as servers:

        def start(path):
            stack = servers.enter_context(ExitStack())
            coordinator = stack.enter_context(open_coordinator(read_study_file(path), jobs=1))
            secret = coordinator.database.read_secret()
            url = stack.enter_context(serve_in_background(create_app(coordinator)))
            return SimpleNamespace(url=url, secret=secret, coordinator=coordinator, stop=stack.close)

        yield start


class ApiClient:
    """One participant. `session` is the last state that the server sent, and `transcript` has all its responses."""

    def __init__(self, http, url):
        self.http = http
        self.url = url
        self.token = "none"
        self.session = None
        self.transcript = []

    def send_request(self, method, path, **options):
        headers = {"authorization": f"Bearer {self.token}"} | options.pop("headers", {})
        response = self.http.request(method, f"{self.url}api/{path}", headers=headers, **options)
        self.transcript.append(response)
        if response.is_success and path != "dashboard" and "status" in response.text[:200]:
            self.session = response.json()
        return response

    def register(self, **fields):
        response = self.send_request(
            "POST", "sessions", json={"consent_time_ms": 1e3 * time.time(), "device": DEVICE} | fields
        )
        self.token = response.json().get("token", self.token)
        return response

    def fetch_media(self):
        positions = range(len(self.session["trial"]["media"]))
        return [
            self.send_request("GET", f"trials/{self.session['number']}/media/{index}").content for index in positions
        ]

    def build_answer(self, response=1, **fields):
        trial = self.session["trial"]
        playback = {"is_complete": True, "onset_ms": 1e3 * time.time(), "elapsed_ms": 200}
        answer = {
            "responses": [response] * trial["responseCount"],
            "items": {question["name"]: 1 if question["labels"] else "text" for question in trial["questions"]},
            "playbacks": [playback] * (len(trial["media"]) or int(trial["task"] is not None)),
            "response_time_ms": 900,
        }
        return answer | fields

    def submit_answer(self, response=1, **fields):
        return self.send_request(
            "PUT", f"trials/{self.session['number']}/answer", json=self.build_answer(response, **fields)
        )

    def complete_session(self, choose_response=lambda client: 1):
        while self.session["status"] == "active":
            self.submit_answer(choose_response(self)).raise_for_status()


@pytest.fixture
def connect():
    """Return a new `ApiClient` of a server, by default registered."""
    with httpx.Client(trust_env=False) as http:

        def create_client(server, *, register=True, **fields):
            client = ApiClient(http, server.url)
            if register:
                client.register(**fields).raise_for_status()
            return client

        yield create_client
