"""The language of each turn under `slid run`: how much is right, and what it costs."""

import tempfile
from collections import defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile

from slid_batch.config.jobs import JobSections
from slid_batch.corpus.labels import language_code
from slid_batch.engine.store import Store
from slid_batch.stages.catalogue import run_stages
from slid_batch.storage import Location
from tests.benchmarks.timing import cpu_seconds, show, stage_runner, wall_seconds
from tests.conversations import RATE, Conversation, splice, unseen_speakers
from tests.helpers import CORPORA, SLID

_FRAMES = 100
COMMON = ("de", "en", "es", "fr", "it", "ar", "ru", "zh", "nl", "sv", "tr", "pt")
# No setting was chosen on these pairs.
RELAYS = {"commonvoice": [("ar", "fr"), ("ru", "en")], "voxlingua": [("de", "en"), ("es", "tr")]}


def voices_of(source):
    """Return the files of each language and speaker, those who say most first."""
    manifest = pd.read_csv(CORPORA / source / "manifest.csv")
    manifest["language"] = manifest.language.map(language_code)
    groups = manifest[manifest.language.isin(COMMON)].groupby(["language", "speaker"])
    ranked = sorted(groups, key=lambda group: -group[1].duration_s.sum())
    return {key: [CORPORA / source / path for path in rows.path] for key, rows in ranked}


def dialogues(source, count, *, seed=0, **conditions):
    """Two people who each keep to a language."""
    voices = voices_of(source)
    firsts = {key[0]: key for key in reversed(voices)}.values()
    pairs = [(a, b) for a, b in combinations(firsts, 2) if a[1] != b[1]]
    for pair in np.random.default_rng(seed).permutation(len(pairs))[:count]:
        yield splice({key: voices[key] for key in pairs[pair]}, pair, seconds=40, **conditions)


def on_two_channels(conversation):
    names = sorted({name for *_, name in conversation.turns})
    channels = np.random.default_rng(0).normal(0, 1e-4, (len(conversation.samples), 2))
    for start, end, name in conversation.turns:
        turn = slice(round(start * RATE), round(end * RATE))
        channels[turn, names.index(name)] = conversation.samples[turn]
    return Conversation(channels, conversation.turns)


def joined(parts):
    shifts = np.cumsum([0, *(len(part.samples) / RATE for part in parts)])
    turns = [
        (start + shift, end + shift, name)
        for part, shift in zip(parts, shifts, strict=False)
        for start, end, name in part.turns
    ]
    return Conversation(np.concatenate([part.samples for part in parts]), turns)


def calls():
    """About ten minutes each. One voice of the telephone prompts has both English and Spanish."""
    voices, crowds = voices_of("telephone"), defaultdict(dict)
    for key, paths in voices_of("commonvoice").items():
        crowds[key[0]][key] = paths

    def talk(*wanted):
        chosen = {key: voices[key] for key in voices for w in wanted if "/".join(key).startswith(w)}
        return splice(chosen, 0, seconds=300)

    yield "Two languages, turn by turn", joined([talk("en", "it/carlo"), talk("ru", "fr/june")])
    yield "An agent who switches", joined([talk("en", "it/paola"), talk("es")])
    crowd = [splice(dict(list(crowds[code].items())[:25]), 0, seconds=200) for code in COMMON[:3]]
    yield "75 speakers in three languages", joined(crowd)


def relay(source, languages, **conditions):
    """Up to ten minutes in two languages, turn by turn, with two new voices every minute."""
    voices, parts = voices_of(source), []
    sides = [[key for key in voices if key[0] == language] for language in languages]
    for seed, pair in enumerate(zip(*sides, strict=False)):
        parts.append(splice({key: voices[key] for key in pair}, seed, seconds=60, **conditions))
        if sum(len(part.samples) for part in parts) > 560 * RATE:
            break
    return joined(parts)


def right_seconds(conversation, turns):
    """Return the seconds of speech whose turn has the right language, and all those of speech."""
    said, found = np.full((2, len(conversation.samples) * _FRAMES // RATE), "", object)
    for start, end, (language, _) in conversation.turns:
        said[round(start * _FRAMES) : round(end * _FRAMES)] = language
    for turn in turns.itertuples():
        found[round(turn.start * _FRAMES) : round(turn.end * _FRAMES)] = turn.language
    return np.array([((said == found) & (said != "")).sum(), (said != "").sum()]) / _FRAMES


def languages():
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "call.wav")
        run = stage_runner(run_stages(JobSections(), Store(Location.parse(scratch))))

        def measure(conversation):
            soundfile.write(path, conversation.samples, RATE)
            seconds = cpu_seconds(run, path, results := {})
            right = right_seconds(conversation, pd.DataFrame(results["turns"].rows["turns"]))
            return np.r_[right, seconds, len(conversation.samples) / RATE]

        measure(next(dialogues("telephone", 1)))  # Loads what is loaded on first use.
        sets = {name: dialogues(name, 6) for name in ("telephone", "commonvoice", "voxlingua")}
        sets["commonvoice, two channels"] = map(on_two_channels, dialogues("commonvoice", 6))
        rough = {"overlap": 0.2, "noise_db": 25, "telephone": True}
        sets["commonvoice, noisy line"] = dialogues("commonvoice", 12, seed=1, **rough)
        sets |= {name: [call] for name, call in calls()}
        for source, pairs in RELAYS.items():
            sets[f"{source}, relays"] = map(partial(relay, source), pairs)
            sets[f"{source}, noisy relays"] = map(partial(relay, source, **rough), pairs)
        show("Recordings", "Minutes", "Speech in the right language", "CPU-s an hour")
        for name, conversations in sets.items():
            right, speech, cost, length = sum(map(measure, conversations))
            show(name, f"{length / 60:.0f}", f"{right / speech:.1%}", f"{3600 * cost / length:.0f}")


def _seconds_of_jobs(corpus, outs):
    """The CPU time is the whole machine's, which also counts workers that have ended."""
    before = psutil.cpu_times()
    with tempfile.TemporaryDirectory() as scratch:
        wall = sum(wall_seconds(SLID, job, corpus, Path(scratch, out)) for job, out in outs.items())
    after = psutil.cpu_times()
    return f"{wall:.0f} s, {after.user + after.system - before.user - before.system:.0f} CPU-s"


def apart():
    """`slid run` beside the three jobs, each with an OUT of its own, and with one between them."""
    show("Corpus", "`slid run`", "Three jobs", "Three jobs in one OUT")
    short = (
        one for source in ("commonvoice", "voxlingua") for one in dialogues(source, 10, seed=2)
    )
    readers = list(unseen_speakers(CORPORA, "speakers").items())
    talks = (splice(dict(readers[at : at + 2]), at, seconds=120) for at in range(0, 16, 2))
    corpora = {
        "Eight calls in one language": talks,
        "Three 10-minute calls that switch": (call for _, call in calls()),
        "20 dialogues in two languages": short,
    }
    for name, conversations in corpora.items():
        with tempfile.TemporaryDirectory() as scratch:
            (corpus := Path(scratch, "corpus")).mkdir()
            for number, conversation in enumerate(conversations):
                soundfile.write(corpus / f"{number}.wav", conversation.samples, RATE)
            jobs = ("extract", "identify", "diarize")
            ways = [{"run": "run"}, {job: job for job in jobs}, dict.fromkeys(jobs, "shared")]
            show(name, *(_seconds_of_jobs(corpus, way) for way in ways))
