import tracemalloc

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from slid_batch.errors import UsageError
from slid_batch.evaluation.diarization import DiarizationScores, Turns, score_recording
from slid_batch.evaluation.rttm import read_references
from slid_batch.storage import Location

CLEAN = "SPEAKER a 1 0.5 2 <NA> <NA> x <NA> <NA>\nSPEAKER a 1 3 1.25 <NA> <NA> é <NA> <NA>\n"


def random_times(random, count):
    starts = random.uniform(0, 30, count)
    return np.column_stack([starts, starts + random.exponential(3, count)])


def random_turns(random):
    count = random.integers(0, 10)
    speakers = random.integers(0, random.integers(1, 5), count).astype(str).astype(object)
    return Turns(random_times(random, count), speakers)


def annotation(turns):
    result = Annotation()
    for track, (times, speaker) in enumerate(zip(*turns, strict=True)):
        result[Segment(*times), track] = speaker
    return result


@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@pytest.mark.parametrize("collar", [0, 0.25, 1])
def test_the_error_and_its_parts_are_those_of_pyannote(collar):
    random, oracle, scores = np.random.default_rng(1), DiarizationErrorRate(collar=2 * collar), []
    for case in range(100):
        reference, found = random_turns(random), random_turns(random)
        regions = random_times(random, 4) if case % 2 else None
        uem = Timeline([Segment(*times) for times in regions]) if case % 2 else None
        expected = oracle(annotation(reference), annotation(found), uem=uem, detailed=True)
        scores.append(score_recording("a", reference, found, regions=regions, collar=collar))
        names = ("diarization error rate", "total", "missed detection", "false alarm", "confusion")
        ours = list(vars(scores[-1].error).values())
        assert ours == pytest.approx([expected[name] for name in names], abs=1e-5)
    assert DiarizationScores.of(scores, collar=collar).error.rate == pytest.approx(abs(oracle))


def test_memory_is_not_speakers_times_turns():
    starts = np.arange(10_000.0)
    turns = Turns(
        np.column_stack([starts, starts + 0.5]), (starts // 50).astype(str).astype(object)
    )
    tracemalloc.start()
    score = score_recording("a", turns, turns, regions=None, collar=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (score.error.rate, score.found_speakers) == (0, 200)
    assert peak < 10e6


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t").replace(".", ",").encode(),
        CLEAN.replace("\n", " ;; checked\n\ufeff").replace(" <NA> <NA> ;", " ;").encode(),
        f"# notes\n;; more\n\nSPKR-INFO a 1 <NA> <NA> <NA> unknown x <NA> <NA>\n{CLEAN}".encode(),
        f"{CLEAN}SPEAKER   a 1 9 0.000 <NA> <NA> ghost <NA>".encode(),
    ],
)
def test_rttm_as_people_save_it_reads_the_same(tmp_path, content):
    (tmp_path / "x.rttm").write_bytes(content)
    [reference] = read_references(Location.parse(tmp_path))
    assert reference.name == "a"
    assert reference.turns.times.tolist() == [[0.5, 2.5], [3, 4.25]]
    assert reference.turns.speakers.tolist() == ["x", "é"]


@pytest.mark.parametrize(
    "line",
    [
        b"SPEAKER a 1 0 1",
        b"SPEAKER a 1 0 -1 <NA> <NA> x <NA> <NA>",
        b"SPEAKER a 1 nan 1 <NA> <NA> x <NA> <NA>",
        b"SPEAKER a 1 0 1 <NA> <NA> John Smith <NA> <NA>",
        b"SPEAKR a 1 0 1 <NA> <NA> x <NA> <NA>",
        b"SPEAKER a 1 0 1 <NA> <NA> \xe9 <NA> <NA>",
    ],
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "x.rttm").write_bytes(CLEAN.encode() + line)
    with pytest.raises(UsageError, match=r"x\.rttm, line 3"):
        read_references(Location.parse(tmp_path / "x.rttm"))
