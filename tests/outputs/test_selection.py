import pandas as pd
import pytest

import slid_batch
from slid_batch.errors import UsageError
from tests.helpers import write_voice
from tests.results import turn, verdict, write_results

UNUSABLE = {"no speech, or too short": 20}


@pytest.mark.parametrize(
    ("options", "durations", "dropped"),
    [
        ({}, [12, 4, 1, 2, 4, 3], {}),
        ({"overlap": "remove"}, [11, 3, 1, 2, 4, 3], {"overlapping speech": 2}),
        (
            {"languages": "English", "overlap": "remove"},
            [11],
            {"overlapping speech": 2, "language unknown": 1, "another language": 12},
        ),
        ({"min_confidence": 0.85}, [12, 2, 4, 3], {"confidence under 0.85": 5}),
        (
            {"agree_with_declared": True},
            [12, 2, 4, 3],
            {"language unknown": 1, "not the declared language": 4},
        ),
        ({"min_duration": 3, "max_duration": 10}, [7, 5, 4, 4, 3], {"under 3 s": 3}),
        (
            {"max_clipping": 0.01, "min_snr": 10},
            [12, 4, 1],
            {"quality unmeasured": 2, "clipping over 0.01": 4, "signal-to-noise under 10 dB": 3},
        ),
        ({"by": "recording", "languages": "it"}, [6], UNUSABLE | {"another language": 23}),
        (
            {"by": "recording", "min_snr": 10},
            [20],
            UNUSABLE | {"quality unmeasured": 3, "signal-to-noise under 10 dB": 6},
        ),
        (
            {"by": "recording", "max_duration": 11},
            [7, 10.25, 3, 6],
            UNUSABLE | {"silence at cuts": 2.75},
        ),
    ],
)
def test_every_second_is_kept_or_dropped_for_a_reason(out, tmp_path, options, durations, dropped):
    summary = slid_batch.export(out, tmp_path / "dest", format="csv", **options)
    assert pd.read_csv(tmp_path / "dest/segments.csv").duration.tolist() == durations
    assert summary.hours * 3600 == pytest.approx(sum(durations))
    assert {why: h * 3600 for why, h in summary.dropped_hours.items()} == pytest.approx(dropped)
    assert summary.skipped_recordings == {"failed": 1, "no_speech": 1}


def test_plain_turns_take_the_recordings_language_or_else_the_declared(tmp_path):
    write_voice(tmp_path / "corpus/de/a.wav", 9)
    corpus, out, dest = tmp_path / "corpus", tmp_path / "out", tmp_path / "dest"
    write_results(
        corpus, out, layout="{language}", turns=[turn("de/a.wav", 0, 9, "S1", None, None)]
    )
    summary = slid_batch.export(out, dest, format="csv", max_duration=4)
    rows = pd.read_csv(dest / "segments.csv")
    assert (rows.language.tolist(), rows.duration.tolist()) == (["de"] * 3, [3] * 3)
    assert "the declared ones" in str(summary)
    assert "split a word: 2" in str(summary)
    for options in ({"languages": "de"}, {"min_snr": 10}):
        with pytest.raises(UsageError, match="First run: slid run"):
            slid_batch.export(out, dest, format="csv", **options)
    write_results(corpus, out, layout="{language}", identify=[verdict("de/a.wav", "it")])
    assert slid_batch.export(out, dest, format="csv", languages="it").segments == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "xml"}, "Give one of rttm"),
        ({"format": "rttm", "by": "recording"}, "RTTM holds turns"),
        ({"cut_audio": True}, "--format audio"),
        ({"min_confidence": 90}, "min_confidence = 90.*less than or equal to 1"),
        ({"by": "speaker"}, "'turn' or 'recording'"),
        ({"max_duration": float("nan")}, "finite"),
        ({"min_duration": 5, "max_duration": 2}, "nothing could be kept"),
        ({"languages": ""}, "is empty"),
    ],
)
def test_bad_options_write_nothing(out, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        slid_batch.export(out, tmp_path / "dest", **{"format": "csv", **options})
    assert not (tmp_path / "dest").exists()


@pytest.mark.parametrize("channel", [None, 1])
def test_plain_turns_of_a_mixed_recording_take_the_language_of_their_span(tmp_path, channel):
    write_voice(tmp_path / "corpus/a.wav", 10)
    turns = [
        turn("a.wav", *times, "S1", None, None, channel) for times in ((0, 4), (4, 7), (7, 10))
    ]
    spans = [verdict("a.wav", "de") | {"end": 6}, verdict("a.wav", "it") | {"start": 6, "end": 10}]
    out = write_results(tmp_path / "corpus", tmp_path / "out", turns=turns, identify=spans)
    slid_batch.export(out, tmp_path / "dest", format="csv")
    rows = pd.read_csv(tmp_path / "dest/segments.csv", keep_default_na=False)
    assert rows.language.tolist() == ["de", "", "it"]


def test_plain_turns_of_parties_who_talk_at_once_keep_their_own_languages(tmp_path):
    write_voice(tmp_path / "corpus/a.wav", 10)
    turns = [turn("a.wav", 0, 10, "S1", None, None, 0), turn("a.wav", 2, 6, "S2", None, None, 1)]
    windows = [(0, 0, 5, "de"), (0, 5, 10, "de"), (1, 2, 6, "it")]
    out = write_results(
        tmp_path / "corpus",
        tmp_path / "out",
        turns=turns,
        identify=[verdict("a.wav", "de") | {"end": 10}],
        stretches=[turn("a.wav", a, b, "", language, 0.9, own) for own, a, b, language in windows],
    )
    slid_batch.export(out, tmp_path / "dest", format="csv")
    assert pd.read_csv(tmp_path / "dest/segments.csv").language.tolist() == ["de", "it"]


def test_a_plain_turn_in_an_uncertain_span_does_not_take_its_recordings_language(tmp_path):
    write_voice(tmp_path / "corpus/a.wav", 10)
    turns = [turn("a.wav", *times, "S1", None, None) for times in ((0, 6), (7, 10))]
    unsure = verdict("a.wav", "it", 0.1) | {"start": 7, "end": 10}
    spans = [verdict("a.wav", "de") | {"end": 6}, unsure]
    out = write_results(tmp_path / "corpus", tmp_path / "out", turns=turns, identify=spans)
    slid_batch.export(out, tmp_path / "dest", format="csv")
    rows = pd.read_csv(tmp_path / "dest/segments.csv", keep_default_na=False)
    assert rows.language.tolist() == ["de", ""]


def test_a_recording_is_no_surer_than_its_main_languages_share_of_its_turns(tmp_path):
    for name in "abcd":
        write_voice(tmp_path / "corpus" / f"{name}.wav", 10)
    turns = [turn("a.wav", 0, 6, language="it"), turn("a.wav", 6, 10, "S2", "es")]
    turns += [turn("b.wav", 0, 9, language="it"), turn("b.wav", 9, 10, "S2", None, 0.01)]
    turns += [turn("d.wav", 0, 1, language="Italian"), turn("d.wav", 1, 10, "S2", "es")]
    verdicts = [verdict(f"{name}.wav", "it") for name in "abcd"]
    out = write_results(tmp_path / "corpus", tmp_path / "out", turns=turns, identify=verdicts)
    slid_batch.export(out, tmp_path / "dest", format="csv", by="recording")
    assert pd.read_csv(tmp_path / "dest/segments.csv").confidence.tolist() == [0.6, 0.9, 0.95, 0.1]
