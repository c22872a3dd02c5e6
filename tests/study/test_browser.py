"""Every method, completed in a real Chromium. QOELAB_SCREENSHOTS names a directory for a picture of each screen."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from qoelab import study

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 700}, "device_scale_factor": 3, "has_touch": True, "is_mobile": True}
WAITING_SCREENS = ["pause", "playing", "loading"]
QUESTIONS = """
[[questions]]
name = "effort"
text = "Following the <b>scene</b> was easy."
when = "trial"
[[questions]]
name = "remarks"
text = "Any remarks?"
type = "text"
when = "end"
"""


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    if executable is None:
        assert not os.environ.get("QOELAB_REQUIRE_BROWSER"), "chromium is not on the path"
        pytest.skip("needs chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])


@pytest.fixture
def open_page(browser):
    """Open a URL in a new context. The test fails on a script error, or on a request to any other origin."""
    contexts = []
    problems = []

    def open_url(url, device=DESKTOP, query=""):
        contexts.append(browser.new_context(**device))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:", "data:")) or problems.append(request.url)
        )
        page.goto(url + query)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert not problems


def wait_for_screen(page):
    """Wait until the page needs input, and return the name of its screen."""
    excluded = "".join(f':not([data-screen="{name}"])' for name in WAITING_SCREENS)
    name = page.locator(f"main[data-screen]{excluded}:not(:has([inert]))").get_attribute("data-screen")
    if directory := os.environ.get("QOELAB_SCREENSHOTS"):
        test_name = os.environ["PYTEST_CURRENT_TEST"].split("::")[-1].split()[0]
        path = Path(directory) / f"{test_name}-{name}-{page.locator('fieldset, textarea').count()}.png"
        if not path.exists():
            page.screenshot(path=path, full_page=True, scale="css")
    return name


def press_button(page, name):
    """Press a button that leaves the screen, and wait until it has."""
    button = page.get_by_role("button", name=name, exact=True).element_handle()
    button.tap() if page.evaluate("navigator.maxTouchPoints > 0") else button.click()
    page.wait_for_function("button => !button.isConnected", arg=button)


def fill_form(page):
    for button in page.get_by_role("button", name="Play").all():
        button.click()
        for slider in page.locator("input[type=range]:enabled").all():
            slider.press("End")
    for group in page.get_by_role("group").all():
        if group.get_by_role("radio").count():
            group.get_by_role("radio").first.check()
    for field in page.get_by_role("textbox").all():
        field.fill("=1+1 <i>fine</i>")


def complete_session(page):
    """Choose the first option everywhere. Return the names of the screens in order."""
    screens = []
    while not screens or screens[-1] not in ("completed", "screened_out"):
        screens.append(wait_for_screen(page))
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        assert screens[-1] not in ("failed", "refused", "too-small", "unsuitable")
        if screens[-1] == "response":
            fill_form(page)
        if screens[-1] not in ("completed", "screened_out"):
            press_button(page, {"consent": "I agree", "task": "I have finished"}.get(screens[-1], "Continue"))
    return screens


def advance_to_first_trial(page):
    for name in ("I agree", "Continue", "Continue"):
        wait_for_screen(page)
        press_button(page, name)
    assert wait_for_screen(page) == "response"


@pytest.mark.parametrize(
    ("method", "suffix", "device", "column", "expected_values"),
    [
        ("acr", ".mp4", PHONE, "score", {5}),
        ("acr-hr", ".flac", DESKTOP, "score", {5}),
        ("dcr", ".mp4", DESKTOP, "score", {5}),
        ("ccr", ".png", PHONE, "score", {3, -3}),
        ("mushra", ".flac", PHONE, "score", {100}),
        ("pairs", ".mp4", DESKTOP, "a_chosen", {1}),
        ("mlds", ".png", DESKTOP, "resp", {0}),
        ("questionnaire", ".png", DESKTOP, "effort", {1}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_method_is_completed(write_study, start_server, open_page, method, suffix, device, column, expected_values):
    tables = "[device]\nsound_check = false\n" + (QUESTIONS if method in ("acr", "questionnaire") else "")
    path = write_study(
        method, tables, suffix=suffix, design="training_trials = 1\ntrials_per_subject = 2\nbreak_every = 1"
    )
    page = open_page(start_server(path).url, device)
    screens = complete_session(page)
    assert screens[:10] == [
        "consent",
        "instructions",
        "device",
        "training",
        "response",
        "test",
        "response",
        "break",
        "response",
        screens[9],
    ]
    export = study.export_answers(path)
    assert export.answers["trial"].nunique() == 2
    assert set(export.answers[column]) <= expected_values
    expect(page.get_by_text(export.participants["completion_code"][0])).to_be_visible()


def test_adaptive_mlcm_sample_is_completed(tmp_path, start_server, open_page):
    path = study.create_study(tmp_path / "mlcm", method="mlcm")
    settings = "training_trials = 0\ntrials_per_subject = 3\nadaptive = true\n[media]\npause_s = 0"
    path.write_text(path.read_text().replace("training_trials = 2", settings))
    assert complete_session(open_page(start_server(path).url, PHONE)).count("response") == 3
    assert study.export_answers(path).answers[["resp", "adaptive"]].to_numpy().tolist() == [[1, True]] * 3


def test_live_task_is_completed_on_prolific(tmp_path, start_server, open_page):
    (tmp_path / "tasks.csv").write_text("condition,prompt\nslow,Catch the ball.\nfast,Catch the ball.\n")
    crowd = '[crowd]\nplatform = "prolific"\ncompletion_code = "C0DE"\n'
    (tmp_path / "study.toml").write_text(
        f'method = "questionnaire"\n[stimuli]\ntable = "tasks.csv"\n{crowd}{QUESTIONS}'
    )
    url = start_server(tmp_path).url
    assert wait_for_screen(open_page(url)) == "refused"
    page = open_page(url, PHONE, "?PROLIFIC_PID=worker1&STUDY_ID=study1&SESSION_ID=session1")
    assert complete_session(page).count("task") == 2
    expect(page.get_by_role("link")).to_have_attribute("href", "https://app.prolific.com/submissions/complete?cc=C0DE")
    assert study.export_answers(tmp_path).answers["remarks"].tolist() == ["=1+1 <i>fine</i>"] * 2


def test_keyboard_alone_votes_and_a_reload_resumes(write_study, start_server, open_page):
    texts = '[text]\nquestion = "<img src=x> Qualit\u00e4t?"\nnext = "Weiter"\n'
    path = write_study(tables=texts, design="training_trials = 0\ntrials_per_subject = 2")
    page = open_page(start_server(path).url)
    for screen in ("consent", "instructions", "device"):
        page.locator(f'[data-screen="{screen}"]').wait_for()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    page.get_by_role("group", name="<img src=x> Qualit\u00e4t?").wait_for()
    expect(page.get_by_role("button", name="Weiter")).to_be_disabled()
    page.keyboard.press("4")
    expect(page.get_by_role("radio", name="4 Good")).to_be_checked()
    page.keyboard.press("Enter")
    page.get_by_text("Step 2 of 2").wait_for()
    page.reload()
    assert wait_for_screen(page) == "resume"
    press_button(page, "Weiter")
    page.get_by_text("Step 2 of 2").wait_for()
    assert study.export_answers(path).answers["score"].tolist() == [4]


def test_typed_minus_sign_selects_a_negative_vote(write_study, start_server, open_page):
    page = open_page(start_server(write_study("ccr")).url)
    advance_to_first_trial(page)
    for keys, expected_value in (("-2", "-2"), ("2", "2"), ("-0", "0"), ("-+3", "3")):
        page.keyboard.type(keys)
        assert page.locator("input:checked").input_value() == expected_value


def test_choice_lies_on_the_side_of_its_image_from_right_to_left(write_study, start_server, open_page):
    path = write_study("pairs")
    path.write_text(f'direction = "rtl"\n{path.read_text()}')
    page = open_page(start_server(path).url)
    advance_to_first_trial(page)
    for role in ("img", "radio"):
        first_x, second_x = (page.get_by_role(role, name=name, exact=True).bounding_box()["x"] for name in "AB")
        assert first_x < second_x


def test_clip_is_shown_in_device_pixels_and_restarts_after_a_hidden_tab(write_study, start_server, open_page):
    path = write_study(suffix=".mp4", design="training_trials = 0\ntrials_per_subject = 1")
    page = open_page(start_server(path).url, PHONE)
    page.evaluate("""() => document.addEventListener("playing", ({ target }) => {
        window.clipWidth = target.getBoundingClientRect().width * devicePixelRatio;
        if (!window.wasHidden) document.dispatchEvent(new Event("visibilitychange"));
        window.wasHidden = true;
    }, true)""")
    complete_session(page)
    assert page.evaluate("window.clipWidth") == 96
    export = study.export_answers(path)
    assert export.answers[["hidden_count", "failure_count", "display_scale"]].to_numpy().tolist() == [[1, 0, 1]]
    assert 0.1 < export.onsets["duration"][0] < export.onsets["onset"][0] + 10


def test_answer_survives_a_lost_connection(write_study, start_server, open_page):
    path = write_study(design="training_trials = 0\ntrials_per_subject = 1")
    page = open_page(start_server(path).url)
    advance_to_first_trial(page)
    # The server receives the answer, but its acknowledgement is lost.
    page.route("**/answer", lambda route: (route.fetch(), route.abort()))
    fill_form(page)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("alert")).to_be_visible(timeout=30_000)
    page.unroute_all(behavior="wait")
    assert wait_for_screen(page) == "completed"
    assert study.export_answers(path).answers["score"].tolist() == [5]


def test_unsuitable_device_is_screened_out_with_its_own_code(write_study, start_server, open_page):
    path = write_study(tables='[crowd]\nplatform = "open"\nscreened_out_code = "SMALL"\n')
    Image.new("L", (2000, 64)).save(path.parent / "stimuli/harbor_original.png")
    page = open_page(start_server(path).url)
    for name in ("I agree", "Continue"):
        press_button(page, name)
    assert wait_for_screen(page) == "too-small"
    page.set_viewport_size({"width": 2000, "height": 1400})
    page.locator('[data-screen="brightness"]').wait_for()
    assert wait_for_screen(page) == "brightness"
    press_button(page, "I cannot meet this requirement")
    assert wait_for_screen(page) == "screened_out"
    expect(page.get_by_text("SMALL")).to_be_visible()


def test_sound_check_needs_the_number_of_tones(write_study, start_server, open_page):
    page = open_page(start_server(write_study(suffix=".flac")).url, PHONE)
    page.evaluate("Math.random = () => 0.3")  # three tones
    for name in ("I agree", "Continue"):
        press_button(page, name)
    for count, next_screen in (("2", "sound"), ("3", "device")):
        page.get_by_role("button", name="Play the sound").click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_role("radio", name=count).check()
        press_button(page, "Continue")
        assert wait_for_screen(page) == next_screen


def test_mturk_preview_stores_nothing(write_study, start_server, open_page):
    server = start_server(write_study(tables='[crowd]\nplatform = "mturk"\n'))
    assert (
        wait_for_screen(open_page(server.url, query="?assignmentId=ASSIGNMENT_ID_NOT_AVAILABLE&hitId=1")) == "preview"
    )
    assert server.coordinator.database.read_participants() == []


def test_experimenter_page_needs_the_secret(write_study, start_server, connect, open_page):
    server = start_server(write_study())
    for bias in range(3):
        connect(server).complete_session(lambda client: 1 + (client.session["number"] + bias) % 5)  # noqa: B023
    expect(open_page(server.url, query="experimenter.html").get_by_text("needs its secret")).to_be_visible(
        timeout=30_000
    )
    page = open_page(server.url, query=f"experimenter.html#{server.secret}")
    page.get_by_role("cell", name="harbor_original").wait_for()
    expect(page.get_by_text("3 of 24")).to_be_visible()
    if directory := os.environ.get("QOELAB_SCREENSHOTS"):
        page.screenshot(path=Path(directory) / "experimenter.png", full_page=True)
