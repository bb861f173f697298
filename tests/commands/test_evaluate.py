import json

import pytest

import slid_batch
from slid_batch.errors import UsageError
from tests.helpers import slid, write_voice
from tests.results import turn, verdict, write_results

ANSWERS = {
    "German/right.wav": (3, "de", 0.95),
    "German/unsure.wav": (3, "de", 0.55),
    "German/mislabelled.wav": (9, "it", 0.99),
    "German/silent.wav": (1, None, None),
    "nb/right.wav": (3, "no", 0.85),
    "Kabyle/unnameable.wav": (3, "en", 0.97),
    "und/unlabelled.wav": (3, "en", 0.9),
}


def identified(tmp_path, **options):
    for name, (seconds, *_) in ANSWERS.items():
        write_voice(tmp_path / "corpus" / name, seconds)
    rows = [verdict(name, *answer) for name, (_, *answer) in ANSWERS.items()]
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    return write_results(corpus, out, layout="{language}", identify=rows, **options)


@pytest.fixture
def diarized(tmp_path):
    for name in ("a/call.wav", "b/call.wav", "b/my talk.wav", "quiet.wav"):
        write_voice(tmp_path / "corpus" / name, 10)
    turns = [turn("a/call.wav", 0, 4), turn("a/call.wav", 4, 10, "S2"), turn("b/call.wav", 0, 10)]
    turns.append(turn("b/my talk.wav", 0, 5))
    return write_results(tmp_path / "corpus", tmp_path / "out", turns=turns)


def write_rttm(file, *turns):
    file.parent.mkdir(exist_ok=True, parents=True)
    file.write_text(
        "".join("SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\n".format(*t) for t in turns)
    )
    return file


def rates(result):
    return {each.recording_id: each.error.rate for each in result.turns.recordings}


def test_languages_are_scored_printed_and_saved(tmp_path):
    printed = slid("evaluate", identified(tmp_path)).stdout
    scores = json.loads((tmp_path / "out/evaluation.json").read_text())["languages"]
    assert (scores["count"], scores["unanswered"], scores["accuracy"]) == (6, 1, 0.5)
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert (scores["identified_share"], scores["identified_precision"]) == (4 / 6, 0.5)
    assert (scores["unnameable"], scores["nameable_accuracy"]) == ({"Kabyle": 1}, 0.6)
    german = dict(zip(scores["labels"], scores["confusion_matrix"][0], strict=True))
    assert german == {"de": 2, "en": 0, "it": 1, "kab": 0, "no": 0, "(none)": 1}
    by_duration = [(b["shortest"], b["count"], b["accuracy"]) for b in scores["by_duration"]]
    assert by_duration == [(0, 1, 0), (2, 4, 0.75), (8, 1, 0)]
    assert scores["calibration_error"] == pytest.approx((0.45 + 0.15 + (2.91 - 1)) / 5)
    [strict] = (each for each in scores["thresholds"] if each["min_confidence"] == 0.9)
    assert list(strict.values()) == pytest.approx([0.9, 3, 15 / 3600, 1 / 3, 0.2])
    assert [each["recording_id"] for each in scores["mislabels"]] == ["German/mislabelled.wav"]
    for text in ("Accuracy 50.0%", "cannot name", "Kabyle", "mislabelled.wav", "no label 1"):
        assert text in printed


def test_a_trained_model_is_flagged_and_a_foreign_file_stays(tmp_path):
    out = identified(tmp_path, model={"card": {}})
    assert slid_batch.evaluate(out).file == slid_batch.evaluate(out).file is not None
    (out / "evaluation.json").write_text("mine")
    result = slid_batch.evaluate(out)
    assert "trained on" in str(result)
    assert (result.file, (out / "evaluation.json").read_text()) == (None, "mine")


def test_references_are_matched_and_the_rest_are_named(diarized, tmp_path):
    names = ("a/call", "my_talk", "quiet.wav", "call", "stranger")
    file = write_rttm(tmp_path / "all.rttm", *((name, 0, 10, "x") for name in names))
    result = slid_batch.evaluate(diarized, rttm=file, collar=0)
    assert rates(result) == {"a/call.wav": 0.4, "b/my talk.wav": 0.5, "quiet.wav": 1}
    assert (result.turns.error.missed, result.turns.error.confusion) == (15, 4)
    assert result.turns.speaker_count_accuracy == 1 / 3
    assert result.unmatched_references == ["stranger"]
    assert result.ambiguous_references == {"call": ["a/call.wav", "b/call.wav"]}
    assert "stranger" in str(result)


def test_folders_tell_namesakes_apart_and_bring_their_uems(diarized, tmp_path):
    for folder in "ab":
        write_rttm(tmp_path / f"refs/{folder}/call.rttm", ("call", 0, 10, "x"))
    write_rttm(tmp_path / "refs/my talk.rttm")
    (tmp_path / "refs/a/call.uem").write_text("call 1 0 4\n")
    result = slid_batch.evaluate(diarized, rttm=tmp_path / "refs")
    assert rates(result) == {"a/call.wav": 0, "b/call.wav": 0, "b/my talk.wav": 1}
    assert result.turns.error.speech == 3.75 + 9.5
    for folder, region in (("a", "0 4"), ("b", "4 10")):
        (tmp_path / "uems" / folder).mkdir(parents=True)
        (tmp_path / "uems" / folder / "call.uem").write_text(f"call 1 {region}\n")
    result = slid_batch.evaluate(diarized, rttm=tmp_path / "refs", uem=tmp_path / "uems")
    assert result.turns.error.speech == 3.75 + 5.75
    (tmp_path / "late.uem").write_text("call 1 2 6\n")
    result = slid_batch.evaluate(diarized, rttm=tmp_path / "refs", uem=tmp_path / "late.uem")
    assert rates(result)["a/call.wav"] == 0.5


def test_our_own_rttm_scores_no_error(diarized, tmp_path):
    slid_batch.export(diarized, tmp_path / "dest", format="rttm")
    result = slid_batch.evaluate(diarized, rttm=tmp_path / "dest", collar=0)
    assert list(rates(result).values()) == [0, 0, 0]


def test_what_cannot_be_scored_is_refused(diarized, tmp_path):
    write_rttm(tmp_path / "twice/1.rttm", ("quiet", 0, 1, "x"))
    write_rttm(tmp_path / "twice/2.rttm", ("quiet", 0, 1, "x"))
    refusals = {
        "both a declared and an identified": {},
        "Give --rttm too": {"collar": 0},
        "from 0 up": {"rttm": tmp_path / "twice", "collar": -1},
        "does not exist": {"rttm": tmp_path / "nowhere"},
        "holds no .rttm": {"rttm": tmp_path / "corpus"},
        "two references": {"rttm": tmp_path / "twice"},
        "stranger": {"rttm": write_rttm(tmp_path / "x.rttm", ("stranger", 0, 1, "x"))},
    }
    for message, options in refusals.items():
        with pytest.raises(UsageError, match=message):
            slid_batch.evaluate(diarized, **options)
