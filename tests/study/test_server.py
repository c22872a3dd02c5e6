"""The HTTP API: storage, access, limits, crowds and restarts."""

import io
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image

from qoelab import InputError, study
from qoelab.study._server import limits

PROLIFIC = '[crowd]\nplatform = "prolific"\ncompletion_code = "DONE1"\nscreened_out_code = "OUT1"\n'
CHECKS = '[[gold]]\nfiles = ["stimuli/harbor_original.png"]\nanswer = 5\n[[traps]]\nanswer = 2\n'


def get_current_trial(server, client):
    """Look up what the API does not reveal."""
    return server.coordinator.database.read_trial(int(client.session["subject"][1:]), client.session["number"])


def test_answer_is_stored_once_and_in_order(write_study, start_server, connect):
    path = write_study()
    client = connect(start_server(path))
    assert client.send_request("PUT", "trials/1/answer", json=client.build_answer()).status_code == 409
    for response in (4, 2):
        assert client.send_request("PUT", "trials/0/answer", json=client.build_answer(response)).json()["number"] == 1
    assert study.export_answers(path).answers["score"].tolist() == [4]


@pytest.mark.parametrize(
    "fields",
    [
        {"responses": [6]},
        {"responses": [3, 3]},
        {"responses": ["3"]},
        {"responses": []},
        {"playbacks": []},
        {"playbacks": [{"is_complete": False, "onset_ms": 0, "elapsed_ms": 0}]},
        {"items": {"other": 1}},
        {"subject": "s002"},
    ],
)
def test_invalid_answer_is_refused(write_study, start_server, connect, fields):
    client = connect(start_server(write_study()))
    assert client.submit_answer(**fields).status_code == 422
    assert client.send_request("GET", "session").json()["number"] == 0


def test_vote_counts_only_after_the_clip_can_have_played(write_study, start_server, connect, monkeypatch):
    server = start_server(write_study(suffix=".mp4"))
    start_time = time.time()
    monkeypatch.setattr("qoelab.study._server.coordinator.time", SimpleNamespace(time=lambda: start_time))
    client = connect(server)
    assert client.submit_answer().json()["error"] == "too_early"
    start_time += 0.2
    assert client.submit_answer().is_success


def test_participant_reaches_only_their_open_trials(write_study, start_server, connect):
    server = start_server(write_study())
    client = connect(server)
    client.submit_answer()
    statuses = [client.send_request("GET", f"trials/{number}/media/0").status_code for number in (0, 1, 2, 3, 99)]
    assert statuses == [404, 200, 200, 404, 404]
    assert client.send_request("GET", "trials/1/media/1").status_code == 404
    assert client.send_request("GET", "dashboard").status_code == 401
    stranger = connect(server, register=False)
    assert [stranger.send_request("GET", path).status_code for path in ("session", "trials/1/media/0")] == [401, 401]
    for path in ("study.db", "study.toml", "%2e%2e/app.py"):
        assert client.http.get(server.url + path).status_code == 404


def test_no_response_reveals_a_condition_or_a_check(write_study, start_server, connect):
    client = connect(start_server(write_study(tables=CHECKS)))
    client.send_request("GET", "study")
    trial_views = set()
    while client.session["status"] == "active":
        trial_views.add(str(client.session["trial"]))
        client.fetch_media()
        client.submit_answer()
    assert len(trial_views) == 1
    transcript = b"".join(response.content + str(response.headers).encode() for response in client.transcript)
    for word in (b"harbor", b"meadow", b"original", b"severe", b"gold", b".png", b"expected"):
        assert word not in transcript
    assert len({response.headers["etag"] for response in client.transcript if "etag" in response.headers}) == 1


def test_requests_have_limits_of_size_and_rate(write_study, start_server, connect, monkeypatch):
    monkeypatch.setattr(limits, "PARTICIPANT_RATE", limits.Rate(per_second=1e-6, burst=3))
    monkeypatch.setattr(limits, "REGISTRATION_RATE", limits.Rate(per_second=1e-6, burst=2))
    server = start_server(write_study())
    client = connect(server)
    assert client.submit_answer(items={"text": "x" * limits.MAX_BODY_BYTES}).status_code == 413
    assert client.send_request("PUT", "trials/0/answer", content=b"{}").status_code == 415
    assert [client.send_request("GET", "session").status_code for _ in range(4)] == [200, 200, 200, 429]
    assert connect(server).send_request("GET", "session").is_success
    assert connect(server, register=False).register().status_code == 429


def test_crowd_worker_resumes_and_takes_part_once(write_study, start_server, connect):
    path = write_study(tables=PROLIFIC)
    server = start_server(path)
    assert connect(server, register=False).register().json()["error"] == "invalid_link"
    first_browser = connect(server, worker_id="worker7", assignment_id="session1")
    first_browser.submit_answer()
    assert "DONE1" not in "".join(response.text for response in first_browser.transcript)
    second_browser = connect(server, worker_id="worker7", assignment_id="session1")
    assert second_browser.session["number"] == 1
    assert first_browser.send_request("GET", "session").status_code == 401
    second_browser.complete_session()
    assert second_browser.session["code"] == "DONE1"
    other_session = connect(server, register=False).register(worker_id="worker7", assignment_id="session2")
    assert other_session.json()["error"] == "already_participated"

    assert "worker7" not in study.export_answers(path).to_json()
    export = study.export_answers(path, platform_ids=True)
    assert export.participants["worker_id"].tolist() == ["worker7"]
    assert "worker7" not in export.answers.to_csv()


def test_crowd_worker_cannot_resume_on_an_unsuitable_device(write_study, start_server, connect):
    server = start_server(write_study(tables=PROLIFIC))
    ids = {"worker_id": "worker7", "assignment_id": "session1"}
    first_browser = connect(server, **ids)
    device = server.coordinator.database.read_participants()[0].device.model_dump() | {"is_suitable": False}
    assert connect(server, register=False).register(device=device, **ids).json()["error"] == "unsuitable_device"
    first_browser.complete_session()
    assert connect(server, device=device, **ids).session["code"] == "DONE1"


def test_excluded_participant_is_marked_in_every_table(write_study, start_server, connect):
    path = write_study(tables='[[traps]]\nanswer = 2\n[[questions]]\nname = "comfort"\ntext = "?"')
    connect(start_server(path)).complete_session()
    export = study.export_answers(path, include_excluded=True)
    for table in (export.answers, export.questionnaire, export.onsets):
        assert set(table["screening"]) == {"failed trap"}


def test_screening_excludes_participants_and_frees_their_playlists(write_study, start_server, connect):
    path = write_study(tables=f'[crowd]\nplatform = "open"\n{CHECKS}', design="training_trials = 0\nrepeats = 2")
    server = start_server(path)
    behaviors = {
        "failed trap": {"trap": 3, "gold": 5},
        "failed gold": {"trap": 2, "gold": 3},
        "constant votes": {"trap": 2, "gold": 5, "test": 3},
        None: {"trap": 2, "gold": 4},
    }
    for responses in behaviors.values():
        connect(server).complete_session(
            lambda client: responses.get(get_current_trial(server, client).kind, 1 + client.session["number"] % 5)  # noqa: B023
        )
    export = study.export_answers(path)
    assert export.participants["screening"].fillna("").tolist() == [reason or "" for reason in behaviors]
    assert export.participants["payment"].tolist() == ["reject", "approve", "approve", "approve"]
    assert export.answers["subject"].tolist() == ["s004"] * 16
    assert len(study.export_answers(path, include_excluded=True).answers) == 64
    assert [participant.slot for participant in server.coordinator.database.read_participants()] == [0, 0, 0, 0]


def test_slow_playback_is_paid_but_unused(write_study, start_server, connect):
    path = write_study(
        tables='[crowd]\nplatform = "open"\n', suffix=".flac", design="training_trials = 0\ntrials_per_subject = 1"
    )
    server = start_server(path)
    clients = {220: connect(server), 240: connect(server)}
    time.sleep(0.2)
    for elapsed_ms, client in clients.items():
        client.submit_answer(playbacks=[{"is_complete": True, "onset_ms": 0, "elapsed_ms": elapsed_ms}])
    assert study.export_answers(path).participants["screening"].fillna("").tolist() == ["", "slow playback"]


def test_qualifying_question_screens_out(write_study, start_server, connect):
    question = (
        '[[questions]]\nname = "plate"\ntext = "Which digit?"\nlabels = ["3", "8"]\naccept = ["8"]\nwhen = "start"\n'
    )
    server = start_server(write_study(tables=f'{PROLIFIC}{question}file = "stimuli/harbor_mild.png"\n'))
    for worker_id, value, status in (("a", 1, "screened_out"), ("b", 2, "active")):
        client = connect(server, worker_id=worker_id, assignment_id="1")
        assert "accept" not in str(client.session)
        assert client.submit_answer(items={"plate": value}).json()["status"] == status


def test_abandoned_playlist_goes_to_the_next_participant(write_study, start_server, connect, monkeypatch):
    server = start_server(write_study(design="training_trials = 0\ntrials_per_subject = 2"))
    absent_client = connect(server)
    connect(server).complete_session()
    later = time.time() + 31 * 60
    monkeypatch.setattr("qoelab.study._server.coordinator.time", SimpleNamespace(time=lambda: later))
    connect(server)
    first, second, third = server.coordinator.database.read_participants()
    assert first.trials == third.trials != second.trials
    assert absent_client.submit_answer().is_success


def test_ccr_export_corrects_the_sign(write_study, start_server, connect):
    def compare_brightness(client):
        first, second = (Image.open(io.BytesIO(data)).getpixel((0, 0))[0] for data in client.fetch_media())
        return (second - first) // 50

    path = write_study("ccr")
    server = start_server(path)
    for _ in range(2):
        connect(server).complete_session(compare_brightness)
    answers = study.export_answers(path).answers
    assert set(answers["reference_first"]) == {True, False}
    assert answers["score"].equals(answers["condition"].map({"original": 0, "mild": -1, "severe": -2, "worst": -3}))


def test_adaptive_trial_keeps_its_stimuli_across_a_restart(write_study, start_server, connect):
    path = write_study("pairs", design="training_trials = 0\nadaptive = true")
    server = start_server(path)
    client = connect(server)
    client.submit_answer()
    media = client.fetch_media()
    server.stop()
    client.url = start_server(path).url
    assert client.fetch_media() == media
    client.complete_session()
    assert study.export_answers(path).answers["adaptive"].tolist() == [True] * 12


def test_changed_design_is_refused_once_there_are_answers(write_study, start_server, connect):
    path = write_study()
    start_server(path).stop()
    server = start_server(write_study("dcr"))
    with pytest.raises(InputError, match="being served already"):
        start_server(path)
    connect(server).submit_answer(4)
    server.stop()
    start_server(write_study("dcr", '[text]\nquestion = "Reworded"', design="subjects = 40")).stop()

    Image.new("L", (96, 64), 1).save(path.parent / "stimuli/meadow_mild.png")
    for open_study in (start_server, study.check_study):
        with pytest.raises(InputError, match=r"\(stimulus meadow_mild\)") as error:
            open_study(path)
    assert study.export_answers(path).answers["score"].tolist() == [4]
    assert 'database = "study-2.db"' in str(error.value)
    path.write_text('database = "study-2.db"\n' + path.read_text())
    assert connect(start_server(path)).session["subject"] == "s001"


def test_deleted_participant_leaves_no_trace(write_study, start_server, connect, qoe):
    path = write_study(tables=PROLIFIC)
    server = start_server(path)
    clients = [connect(server, worker_id=worker_id, assignment_id="1") for worker_id in ("forget_me", "keep_me")]
    for client in clients:
        client.submit_answer()
    qoe("study", "delete", path, "forget_me")
    assert [client.submit_answer().status_code for client in clients] == [401, 200]
    assert set(study.export_answers(path).answers["subject"]) == {"s002"}
    # Reading these files in this process would release the server's POSIX locks on them.
    search = subprocess.run(
        ["grep", "-l", "forget_me", *path.parent.glob("study.db*")], capture_output=True, check=False
    )
    assert search.stdout == b""


def test_no_acknowledged_answer_is_lost_or_doubled_when_the_server_is_killed(write_study, connect):
    path = write_study(design="training_trials = 0\nrepeats = 2")
    processes = []

    def start_process(port):
        command = [sys.executable, "-m", "qoelab", "study", "serve", path, "--port", str(port)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1].stdout.readline().split()[-1]

    def answer_all_trials(client):
        while client.session["status"] == "active":
            number = client.session["number"]
            try:
                client.submit_answer(1 + number % 5).raise_for_status()
            except httpx.TransportError:
                time.sleep(0.2)
            if number == 5:
                is_midway.set()

    is_midway = threading.Event()
    try:
        url = start_process(0)
        assert url.startswith("http://127.0.0.1:")
        clients = [connect(SimpleNamespace(url=url)) for _ in range(20)]
        with ThreadPoolExecutor(len(clients)) as executor:
            sessions = [executor.submit(answer_all_trials, client) for client in clients]
            assert is_midway.wait(60)
            processes[0].kill()
            processes[0].wait()
            start_process(httpx.URL(url).port)
        assert [session.exception() for session in sessions] == [None] * 20
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    answers = study.export_answers(path).answers
    assert answers["trial"].tolist() == list(range(1, 17)) * 20
    assert answers["score"].equals(1 + (answers["trial"] - 1) % 5)
