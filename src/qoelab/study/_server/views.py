"""The JSON that participants receive. None of it names a stimulus, a condition, a file or an expected answer."""

from urllib.parse import quote

from qoelab.study._algorithms.answers import MAX_TEXT_LENGTH, count_responses
from qoelab.study._algorithms.design import Trial
from qoelab.study._algorithms.records import Participant
from qoelab.study._options import CHOICE_METHODS
from qoelab.study._server.coordinator import Coordinator
from qoelab.study._storage.preparation import PreparedStudy

type JsonObject = dict[str, object]

_PROLIFIC_RETURN_URL = "https://app.prolific.com/submissions/complete?cc="
#: The smallest screen of a crowd's video or image study, in device pixels (the toolkit for ITU-T P.910).
_MIN_CROWD_SCREEN_SIZE = (1280, 720)


def describe_study(study: PreparedStudy) -> JsonObject:
    """Describe what the page needs before a session starts."""
    config = study.config
    return {
        "title": config.title,
        "language": config.language,
        "direction": config.direction,
        "method": config.method,
        "platform": config.crowd and config.crowd.platform,
        "texts": config.resolve_texts().model_dump(),
        "values": list(config.response_values),
        "labels": config.response_labels,
        "isChoice": config.method in CHOICE_METHODS,
        "pauseMs": 1000 * study.design.pause_s,
        "minutes": max(1, round(study.session_minutes)),
        "maxTextLength": MAX_TEXT_LENGTH,
        "device": _describe_requirements(study),
    }


def describe_session(coordinator: Coordinator, participant: Participant) -> JsonObject:
    """Describe the current trial and the media of the next, or how the session ended."""
    session: JsonObject = {"subject": participant.subject, "status": participant.status}
    number = participant.current_number
    trial = coordinator.get_open_trial(participant, number)
    if trial is None:
        return session | _describe_completion(coordinator.study, participant)
    next_trial = coordinator.get_open_trial(participant, number + 1)
    previous_kind = participant.trials[number - 1].kind if number else None
    interlude = None
    if trial.follows_break:
        interlude = "break"
    elif (trial.kind == "training") != (previous_kind == "training"):
        interlude = "training" if trial.kind == "training" else "test"
    return session | {
        "number": number,
        "total": len(participant.trials),
        "interlude": interlude,
        "trial": _describe_trial(coordinator.study, trial),
        "nextMedia": [] if next_trial is None else _list_media_kinds(coordinator.study, next_trial),
    }


def _describe_requirements(study: PreparedStudy) -> JsonObject:
    device = study.config.device
    recipes = [recipe for recipe in study.recipes if recipe is not None]
    is_crowd = study.config.crowd is not None
    is_visual = any(recipe.source.kind != "audio" for recipe in recipes)
    is_audible = any(recipe.source.kind == "audio" for recipe in recipes)
    default_width, default_height = _MIN_CROWD_SCREEN_SIZE if is_crowd and is_visual else (0, 0)
    return {
        "mediaWidth": max((recipe.size[0] for recipe in recipes), default=0),
        "mediaHeight": max((recipe.size[1] for recipe in recipes), default=0),
        "contentTypes": sorted({media.content_type for media in study.media if media is not None}),
        "allowScaling": device.allow_scaling,
        "minScreenWidth": default_width if device.min_screen_width is None else device.min_screen_width,
        "minScreenHeight": default_height if device.min_screen_height is None else device.min_screen_height,
        "minRefreshHz": device.min_refresh_hz,
        "checksBrightness": is_crowd and is_visual if device.brightness_check is None else device.brightness_check,
        "checksSound": device.headphones or (is_audible if device.sound_check is None else device.sound_check),
        "needsHeadphones": device.headphones,
    }


def _describe_trial(study: PreparedStudy, trial: Trial) -> JsonObject:
    questions = []
    for index in trial.questions:
        question = study.config.questions[index]
        labels = study.design.questions[index].labels
        questions.append(
            {"name": question.name, "text": question.text, "labels": labels, "isRequired": question.required}
        )
    media_kinds = _list_media_kinds(study, trial)
    is_live_task = bool(trial.stimuli) and not media_kinds
    return {
        "media": media_kinds,
        "task": study.design.stimuli[trial.stimuli[0]].prompt if is_live_task else None,
        "responseCount": count_responses(study.design, trial),
        "questions": questions,
    }


def _list_media_kinds(study: PreparedStudy, trial: Trial) -> list[str]:
    return [kind for index in trial.stimuli if (kind := study.design.stimuli[index].media_kind)]


def _describe_completion(study: PreparedStudy, participant: Participant) -> JsonObject:
    crowd = study.config.crowd
    code: str | None = participant.completion_code
    if participant.status == "screened_out":
        code = crowd.screened_out_code if crowd else None
    elif crowd is not None and crowd.completion_code is not None:
        code = crowd.completion_code
    is_prolific = crowd is not None and crowd.platform == "prolific"
    return {"code": code, "returnUrl": _PROLIFIC_RETURN_URL + quote(code) if is_prolific and code else None}
