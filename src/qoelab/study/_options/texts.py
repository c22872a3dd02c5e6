"""Every string that a participant sees. The ``[text]`` table of the study file replaces any of them."""

from typing import Annotated

from pydantic import Field

from qoelab.core.io.config import Config
from qoelab.study._options import Method

QUALITY_LABELS = ["Bad", "Poor", "Fair", "Good", "Excellent"]
IMPAIRMENT_LABELS = ["Very annoying", "Annoying", "Slightly annoying", "Perceptible but not annoying", "Imperceptible"]
COMPARISON_LABELS = [
    "Much worse",
    "Worse",
    "Slightly worse",
    "About the same",
    "Slightly better",
    "Better",
    "Much better",
]
AGREEMENT_LABELS = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]

_ACR_TEXTS = (
    "You will be presented with a series of samples. After each one, rate its overall quality.",
    "How was the quality?",
)
#: The default instructions and question of each method.
METHOD_TEXTS: dict[Method, tuple[str, str]] = {
    "acr": _ACR_TEXTS,
    "acr-hr": _ACR_TEXTS,
    "dcr": (
        "Each trial presents a reference and a test sample. Rate how much the test sample is impaired.",
        "How impaired was the test sample, compared with the reference?",
    ),
    "ccr": (
        "Each trial presents two samples, A and B. Rate the quality of B compared with A.",
        "How was the quality of B, compared with A?",
    ),
    "mushra": (
        "Each trial has a reference and several versions of it, one of which is identical to the reference. Switch "
        "between them as often as you like, and rate each version while it plays.",
        "Rate the quality of each version, compared with the reference.",
    ),
    "pairs": (
        "Each trial presents two samples, A and B. Choose the one with the better quality. If unsure, guess.",
        "Which had the better quality?",
    ),
    "mlcm": (
        "Each trial presents two samples, A and B. Choose the one that fits the question better. If unsure, guess.",
        "Which had the better quality?",
    ),
    "mlds": (
        "Each trial presents three samples: A, B and C. Choose the pair that differs more. If unsure, guess.",
        "Which pair differs more?",
    ),
    "questionnaire": ("You will be asked a series of questions.", ""),
}


class Texts(Config):
    """The participant's interface. A blank line separates paragraphs, and a name in braces is a placeholder."""

    consent_title: str = "Before you begin"
    consent: str = (
        "Taking part is voluntary, and you may stop at any time by closing this page.\n\n"
        "We store your answers, their times, your screen size and how well the samples played. You may ask the "
        "experimenter to delete them."
    )
    agree: str = "I agree"
    decline: str = "I do not agree"
    declined: str = "Nothing has been stored. You may close this page."
    instructions_title: str = "Instructions"
    instructions: str | None = None  #: by default those of the method
    duration: str = "The session takes about {minutes} min. There are no right or wrong opinions."
    question: str | None = None  #: by default that of the method
    labels: list[str] | None = None  #: the points of the scale, from low to high
    next: str = "Continue"

    device_title: str = "Device check"
    device_ok: str = "Your device is suitable."
    device_give_up: str = "I cannot meet this requirement"
    too_small: str = (
        "This window is too small: it needs {width} by {height} pixels. Enlarge it, rotate your device, or use the "
        "full screen."
    )
    full_screen: str = "Use the full screen"
    screen_too_small: str = "This study needs a screen of at least {width} by {height} pixels."
    refresh_too_low: str = "This study needs a screen that refreshes at least {rate} times a second."
    unsupported_media: str = "This browser cannot play the samples. Please use a current version of another browser."
    sound_check: str = "Set a comfortable volume and play the sound. How many tones did you hear?"
    headphone_check: str = "Put on headphones and play the sound. How many tones did you hear in your left ear?"
    play_sound: str = "Play the sound"
    brightness_check: str = "Adjust your screen so that you can see faint discs in the two panels. How many are there?"
    brightness_image: str = "A dark and a light panel with faint discs"
    try_again: str = "That was not right. Please try again."

    training_title: str = "Practice"
    training: str = "The first trials are for practice. They show the range of quality, and do not count."
    test_title: str = "The test begins"
    test: str = "From now on your answers count."
    break_title: str = "Time for a break"
    break_text: str = "Rest for a moment, and continue when you are ready."
    resume_title: str = "Welcome back"
    resume: str = "Your answers so far are saved."
    progress: str = "Step {number} of {total}"
    loading: str = "Loading\u2026"
    listening: str = "Listen"
    reference: str = "Reference"
    test_sample: str = "Test"
    sample: str = "Sample"
    sample_names: Annotated[tuple[str, ...], Field(min_length=3)] = tuple("ABCDEFGHIJKL")
    pair: str = "{first} and {second}"
    play: str = "Play {name}"
    rating_of: str = "Rating of {name}"
    stop: str = "Stop"
    rate_all: str = "Play the reference, and play and rate every version, before you continue."
    task_done: str = "I have finished"
    optional: str = "(optional)"
    trap: str = "Attention check: choose \u201c{answer}\u201d"

    playback_failed: str = "The sample could not be played."
    connection_lost: str = "The connection was lost. Keep this page open; it retries automatically."
    retry: str = "Try again"
    done_title: str = "Thank you"
    done: str = "Your answers are saved."
    screened_out: str = "You cannot take part in this study. Thank you for your time."
    completion_code: str = "Completion code"
    participant: str = "Participant {subject}"
    return_to_platform: str = "Return to Prolific"
    next_participant: str = "Start the next participant"
    preview: str = "Accept the task to take part."
    open_in_new_tab: str = "Open the study in a new tab"
    invalid_link: str = "This link is incomplete. Please open the study from the platform that invited you."
    already_participated: str = "You have already taken part in this study."
    unsuitable_device: str = "You cannot continue on this device. Open the study again on a suitable one."
    unknown_session: str = "This session has ended here, or continues in another window."
    closed: str = "This study is not taking more participants."
