"""The languages of turns that diarization gave to the wrong speaker."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from slid_batch.audio.samples import Audio
from slid_batch.config.jobs import JobSections
from slid_batch.engine.stage import Given, Result
from slid_batch.language.ear import Ear
from slid_batch.stages.diarize import PLAIN_TURNS, DiarizeStage
from slid_batch.stages.identify import IdentifyStage
from slid_batch.stages.speech import SPEECH
from slid_batch.stages.turn_languages import TurnLanguagesStage
from tests.language.test_listening import LANGUAGES, RATE, ear, tape_of

DIALOGUE = [("S1", "de", 6), ("S2", "en", 6)] * 4


def heard_as(turns, *, judge=None, scout=None, **identify):
    """Return each turn's language, and the seconds heard for them after identification."""
    heard, settings = [], JobSections.model_validate({"identify": identify})
    ears = judge or ear(heard), scout or ear(heard)
    costs = {"models": (), "modules": (), "memory": 0, "cpu_seconds_per_hour": 0}
    model = SimpleNamespace(name="", languages=LANGUAGES, load_ears=lambda: ears, **costs)
    speakers, languages, seconds = zip(*turns, strict=True)
    # Each turn has a pause of 0.2 s on both sides.
    edges = np.cumsum([0, *seconds])
    times = {"channel": [None] * len(turns), "start": edges[:-1] + 0.2, "end": edges[1:] - 0.2}
    results = {
        "speech": Result(rows={SPEECH.folder: times}),
        "diarize": Result(rows={PLAIN_TURNS.folder: {**times, "speaker": speakers}}),
    }
    samples = tape_of(*zip(map(LANGUAGES.index, languages), seconds, strict=True))
    given, stage = Given(results, Audio(samples, RATE, 1)), IdentifyStage(settings, model)
    results["identify"] = stage.load()(given)
    heard.clear()
    rows = TurnLanguagesStage(DiarizeStage(settings), stage).load()(given).rows["turns"]
    assert list(rows["speaker"]) == list(speakers)
    return [None if pd.isna(language) else language for language in rows["language"]], sum(heard)


@pytest.mark.parametrize("scout", [None, ear(hears_as=(3, 3, 3, 3))], ids=["sharp", "deaf"])
def test_a_short_turn_with_the_wrong_speaker_keeps_its_own_language(scout):
    turns = [*DIALOGUE, ("S1", "de", 6), ("S1", "en", 1.5), *DIALOGUE]
    assert heard_as(turns, scout=scout)[0] == [language for _, language, _ in turns]


def test_such_a_turn_is_unknown_if_its_language_was_not_asked_for():
    turns = [*DIALOGUE, ("S1", "de", 6), ("S1", "en", 1.5), *DIALOGUE]
    wanted = [language if language == "de" else None for _, language, _ in turns]
    assert heard_as(turns, languages=["de"])[0] == wanted


def test_a_short_turn_that_is_probably_in_an_unwanted_language_stays_unknown():
    def logits(samples):
        german, english, *_ = np.bincount(samples.astype(int), minlength=4) / len(samples)
        doubt = 0.05 if len(samples) < 2.6 * RATE else 0.001
        sounds = np.log([[0.999, 1e-4, 1e-6, 1e-6], [doubt, 1 - doubt, 1e-6, 1e-6]])
        return np.float32([german, english] @ sounds)

    turns = [("S1", "de", 6), ("S2", "en", 8), ("S1", "de", 6), ("S2", "en", 1.5)] * 3
    judge = Ear(LANGUAGES, logits)
    assert heard_as(turns, judge=judge, scout=judge, languages=["de"])[0] == ["de", None] * 6


def test_a_word_brings_no_language_of_its_own():
    turns = [*DIALOGUE, ("S1", "de", 6), ("S1", "es", 1), *DIALOGUE]
    assert set(heard_as(turns)[0]) == {"de", "en"}


def test_turns_far_from_another_language_are_not_heard_again():
    def monologue(count):
        return [("S2", "en", 12), *[("S1", "de", 4)] * count]

    assert heard_as(monologue(200))[1] <= heard_as(monologue(20))[1] + 8
