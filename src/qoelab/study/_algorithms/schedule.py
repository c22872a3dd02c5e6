"""The order of trials: a balanced playlist for each planned subject, and the session that surrounds it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab import ratings, scaling
from qoelab.core.errors import InputError
from qoelab.core.identifiers import build_natural_sort_key
from qoelab.scaling._shared import DesignKind
from qoelab.study._algorithms.design import KnownAnswer, StimulusRole, StudyDesign, Trial
from qoelab.study._options import CHOICE_METHODS, Method
from qoelab.study._options.config import MAX_SESSION_TRIAL_COUNT, DesignConfig, QuestionTime

COMPARISON_KINDS: dict[Method, DesignKind] = {"pairs": "pairs", "mlcm": "conjoint", "mlds": "triads"}

_DEFAULT_TRAINING_TRIAL_COUNTS: dict[Method, int] = {"mushra": 1, "questionnaire": 0}
_DEFAULT_TRAINING_TRIAL_COUNT = 5
#: ITU-R BT.500 discards up to this many trials after a break.
_MAX_DISCARDED_AFTER_BREAK = 3
_MAX_DEFAULT_ADAPTIVE_TRIAL_COUNT = 100
_MAX_PLAYLIST_TRIAL_COUNT = 2_000_000


class Schedule:
    """Builds the session of each participant from the playlist of one of the `config.subjects` slots."""

    def __init__(self, design: StudyDesign, config: DesignConfig) -> None:
        self._design = design
        self._config = config
        self._references = {
            stimulus.content: index for index, stimulus in enumerate(design.stimuli) if stimulus.is_reference
        }
        self._playlists = self._build_playlists()
        self._training_trials = self._build_training_trials()

    @property
    def slot_count(self) -> int:
        """The number of distinct playlists."""
        return len(self._playlists)

    @property
    def test_trial_count(self) -> int:
        """The number of trials in a session whose responses are analyzed."""
        return len(self._playlists[0])

    def build_session(self, slot: int, break_interval: int, rng: np.random.Generator) -> list[Trial]:
        """List a participant's trials: questions, training, the playlist with checks and breaks, and questions."""
        test_trials = self._insert_checks(self._playlists[slot], rng)
        trials = [*self._training_trials, *self._insert_breaks(test_trials, break_interval, rng)]
        trials = [
            replace(self._arrange_stimuli(trial, rng), questions=self._order_questions("trial", rng))
            for trial in trials
        ]
        return [*self._build_question_trials("start", rng), *trials, *self._build_question_trials("end", rng)]

    def _build_playlists(self) -> list[list[Trial]]:
        subject_count = self._config.subjects
        if not self._design.select_stimuli("test"):
            return [[] for _ in range(subject_count)]
        if self._design.method in (*CHOICE_METHODS, "mushra"):
            return self._split_complete_passes()
        return self._build_rating_playlists()

    def _build_rating_playlists(self) -> list[list[Trial]]:
        design = self._design
        indices = design.select_stimuli("test")
        stimuli = pd.DataFrame({"stimulus": indices, "content": [design.stimuli[index].content for index in indices]})
        stimuli["condition"] = [design.stimuli[index].condition for index in indices]
        per_subject = design.trials_per_subject or len(indices)
        if per_subject > len(indices):
            raise InputError(
                f"design.trials_per_subject is {per_subject}, and there are {len(indices)} stimuli. Use design.repeats."
            )
        self._check_size(per_subject * design.repeats)
        # No content can come twice in a row only if each supplies at most half of a playlist.
        can_alternate = stimuli["content"].value_counts().clip(upper=per_subject // 2).sum() >= per_subject
        playlists = ratings.design(
            stimuli,
            subjects=self._config.subjects,
            per_subject=per_subject,
            repeats=design.repeats,
            content="content" if can_alternate else "none",
            seed=self._config.seed,
        ).playlists
        orders = playlists["stimulus"].astype(int).to_numpy().reshape(self._config.subjects, -1).tolist()
        return [[Trial(kind="test", stimuli=(index,)) for index in order] for order in orders]

    def _split_complete_passes(self) -> list[list[Trial]]:
        """Concatenate shuffled passes through all trials, and give each subject the next consecutive part."""
        design = self._design
        pass_length = self._count_pass_trials()
        default_length = min(pass_length, _MAX_DEFAULT_ADAPTIVE_TRIAL_COUNT) if design.adaptive else pass_length
        length = (design.trials_per_subject or default_length) * design.repeats
        self._check_size(length)
        total_count = length * self._config.subjects
        rng = np.random.default_rng(self._config.seed)
        if design.adaptive:
            contents = list(design.group_by_content("test"))
            trials = [Trial(kind="test", content=contents[index % len(contents)]) for index in range(total_count)]
        else:
            passes = self._list_passes("test", math.ceil(total_count / pass_length))
            trials = [trials[index] for trials in passes for index in rng.permutation(len(trials))]
        return [trials[start : start + length] for start in range(0, total_count, length)]

    def _count_pass_trials(self) -> int:
        groups = self._design.group_by_content("test").values()
        if self._design.method == "mushra":
            return len(groups)
        return sum(math.comb(len(group), 3 if self._design.method == "mlds" else 2) for group in groups)

    def _list_passes(self, role: StimulusRole, pass_count: int) -> list[list[Trial]]:
        """List all trials of the stimuli with `role` once for each pass. Positions alternate between passes."""
        design = self._design
        if design.method not in (*CHOICE_METHODS, "mushra"):
            return [[Trial(kind="test", stimuli=(index,)) for index in design.select_stimuli(role)]] * pass_count
        passes: list[list[Trial]] = [[] for _ in range(pass_count)]
        for number, group in enumerate(design.group_by_content(role).values()):
            if design.method == "mushra":
                comparisons = [[group]] * pass_count
            else:
                comparisons = self._design_comparisons(group, pass_count, seed=(self._config.seed + number) % 2**32)
            for trials, pass_comparisons in zip(passes, comparisons, strict=True):
                trials += [Trial(kind="test", stimuli=tuple(stimuli)) for stimuli in pass_comparisons]
        return passes

    def _design_comparisons(self, group: list[int], pass_count: int, seed: int) -> list[list[list[int]]]:
        """Return the stimuli of each comparison of one content in each pass."""
        level_counts = self._design.count_levels(group)
        levels = {f"dimension{number}": level_count for number, level_count in enumerate(level_counts)}
        kind = COMPARISON_KINDS[self._design.method]
        table = scaling.design(levels, kind=kind, repeats=pass_count, span=1, seed=seed).trials
        level_indices = table.iloc[:, 3:-1].to_numpy().reshape(len(table), len(level_counts), -1) - 1
        flat_indices = np.ravel_multi_index(tuple(level_indices.transpose(1, 0, 2)), level_counts)
        comparisons: list[list[list[int]]] = (
            np.array(group)[flat_indices].reshape(pass_count, -1, flat_indices.shape[1]).tolist()
        )
        return comparisons

    def _check_size(self, trial_count: int) -> None:
        if trial_count > MAX_SESSION_TRIAL_COUNT or trial_count * self._config.subjects > _MAX_PLAYLIST_TRIAL_COUNT:
            raise InputError(
                f"A session would have {trial_count:,} trials. The limits are {MAX_SESSION_TRIAL_COUNT:,} for one "
                f"subject and {_MAX_PLAYLIST_TRIAL_COUNT:,} for all. Lower design.trials_per_subject."
            )

    def _build_training_trials(self) -> list[Trial]:
        """Select trials evenly over the sorted conditions, so that the training spans their range."""
        design = self._design
        requested_count = self._config.training_trials
        if requested_count is None:
            requested_count = _DEFAULT_TRAINING_TRIAL_COUNTS.get(design.method, _DEFAULT_TRAINING_TRIAL_COUNT)
        role: StimulusRole = "training" if design.select_stimuli("training") else "test"
        candidates = self._list_passes(role, 1)[0] if requested_count else []
        candidates.sort(
            key=lambda trial: [build_natural_sort_key(design.stimuli[index].condition or "") for index in trial.stimuli]
        )
        indices = np.linspace(0, len(candidates) - 1, min(requested_count, len(candidates))).round().astype(int)
        return [replace(candidates[index], kind="training") for index in indices]

    def _insert_checks(self, trials: Sequence[Trial], rng: np.random.Generator) -> list[Trial]:
        """Add one gold and one trap trial, at random positions, for each `check_every` trials."""
        block_count = max(1, round(len(trials) / self._config.check_every))
        checks_by_kind: dict[str, list[KnownAnswer]] = {}
        for index in rng.permutation(len(self._design.known_answers)):
            known_answer = self._design.known_answers[index]
            checks_by_kind.setdefault(known_answer.kind, []).append(known_answer)
        session = []
        for number, indices in enumerate(np.array_split(np.arange(len(trials)), block_count)):
            block = [trials[index] for index in indices.tolist()]
            for checks in checks_by_kind.values():
                block.insert(rng.integers(len(block) + 1), self._build_check_trial(checks[number % len(checks)], rng))
            session += block
        return session

    def _build_check_trial(self, check: KnownAnswer, rng: np.random.Generator) -> Trial:
        """Mirror half of the gold comparisons, so that a constant response cannot pass them."""
        method = self._design.method
        if check.kind == "gold" and method in (*CHOICE_METHODS, "ccr") and rng.random() < 0.5:
            mirrored_answer = -check.answer if method == "ccr" else 3 - check.answer
            return Trial(kind="gold", stimuli=check.stimuli[::-1], expected_response=mirrored_answer)
        return Trial(kind=check.kind, stimuli=check.stimuli, expected_response=check.answer)

    def _insert_breaks(self, trials: Sequence[Trial], break_interval: int, rng: np.random.Generator) -> Iterator[Trial]:
        """Split `trials` into equal blocks, and start each with the trials whose responses are discarded."""
        if not trials:
            return
        candidates = [trial for trial in trials if trial.kind == "test" and trial.stimuli] or self._training_trials
        block_count = math.ceil(len(trials) / break_interval)
        for number, indices in enumerate(np.array_split(np.arange(len(trials)), block_count)):
            discarded_count = self._config.discarded_trials if candidates else 0
            if number > 0:
                discarded_count = min(discarded_count, _MAX_DISCARDED_AFTER_BREAK)
            block = [
                replace(candidates[rng.integers(len(candidates))], kind="discarded") for _ in range(discarded_count)
            ]
            block += [trials[index] for index in indices.tolist()]
            yield replace(block[0], follows_break=number > 0)
            yield from block[1:]

    def _arrange_stimuli(self, trial: Trial, rng: np.random.Generator) -> Trial:
        """Add the reference of a rated stimulus, and randomize the order where the method requires it."""
        method = self._design.method
        if method not in ("dcr", "ccr", "mushra") or trial.kind in ("gold", "trap"):
            return trial
        reference = self._references[self._design.stimuli[trial.stimuli[0]].content]
        stimuli = (reference, *rng.permutation(trial.stimuli).tolist())
        return replace(trial, stimuli=stimuli[::-1] if method == "ccr" and rng.random() < 0.5 else stimuli)

    def _order_questions(self, when: QuestionTime, rng: np.random.Generator) -> tuple[int, ...]:
        indices = [index for index, question in enumerate(self._design.questions) if question.when == when]
        return tuple(rng.permutation(indices).tolist() if self._config.shuffle_questions else indices)

    def _build_question_trials(self, when: QuestionTime, rng: np.random.Generator) -> Iterator[Trial]:
        """Yield one page with the plain questions, and one for each question that has a stimulus."""
        questions = self._design.questions
        indices = self._order_questions(when, rng)
        page = Trial(kind="start" if when == "start" else "end")
        if plain_indices := tuple(index for index in indices if questions[index].stimulus is None):
            yield replace(page, questions=plain_indices)
        for index in indices:
            if (stimulus := questions[index].stimulus) is not None:
                yield replace(page, questions=(index,), stimuli=(stimulus,))
