"""Cut the bundled sample from Debian's asterisk-core-sounds packages.

Run `python scripts/cut_sample.py` where `apt-get download` and `dpkg-deb` work. With the same
PyAV build it writes the same bytes every time. LICENSE.md is not generated.
"""

import argparse
import csv
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import librosa
import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats

PACKAGE_VERSION = "1.6.1-1"
BIT_RATE = 32_000
PAUSE = np.zeros(SAMPLE_RATE // 2, np.float32)
SHORTEST_TURN_SECONDS = 4


class Voice(NamedTuple):
    folder: str
    speaker: str
    gender: str


VOICES = {
    "en": Voice("en_US_f_Allison", "allison", "female"),
    "es": Voice("es_MX_f_Allison", "allison", "female"),
    "fr": Voice("fr_CA_f_June", "june", "female"),
    "it": Voice("it_IT_m_Carlo", "carlo", "male"),
    "ru": Voice("ru_RU_f_IvrvoiceRU", "ivrvoice", "female"),
}

SENTENCES = {
    "en": "agent-alreadyon auth-incorrect pbx-invalidpark privacy-unident ss-noservice vm-forward",
    "es": "agent-newlocation auth-incorrect conf-getconfno conf-onlyperson demo-nomatch invalid",
    "fr": "agent-alreadyon auth-incorrect conf-invalid pbx-invalidpark privacy-prompt vm-helpexit",
    "it": "agent-incorrect auth-incorrect conf-getconfno pbx-invalidpark ss-noservice vm-nobox",
    "ru": "agent-alreadyon agent-incorrect dir-instr pbx-invalid ss-noservice vm-forward",
}

# The two languages take turns, the first one first. No prompt is also among the sentences.
DIALOGUES = {
    ("en", "it"): "queue-youarenext vm-invalid-password vm-intro dir-instr vm-invalid-password",
    ("it", "fr"): "queue-youarenext followme/status vm-mismatch ss-noservice agent-user",
    ("es", "ru"): "followme/status queue-youarenext agent-user followme/options",
    ("ru", "en"): "followme/status dir-instr vm-intro vm-forwardoptions",
}


class Turn(NamedTuple):
    path: str
    start: float
    end: float
    speaker: str
    language: str


def unpack_packages(folder: Path) -> Path:
    """Download and unpack the packages in `folder`, and return the folder of voices."""
    packages = [f"asterisk-core-sounds-{language}-g722={PACKAGE_VERSION}" for language in VOICES]
    subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
    return folder / "usr/share/asterisk/sounds"


def read_prompt(sounds: Path, language: str, prompt: str) -> Floats:
    file = sounds / VOICES[language].folder / f"{prompt}.g722"
    with av.open(str(file), format="g722") as container:
        frames = [frame.to_ndarray()[0] for frame in container.decode(audio=0)]
    return np.asarray(np.concatenate(frames) / 32768, np.float32)


def write_opus(file: Path, samples: Floats) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    # Without bitexact, each Ogg stream gets a random serial number.
    with av.open(str(file), "w", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate=SAMPLE_RATE, layout="mono")
        stream.bit_rate = BIT_RATE
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def cut_sentences(sounds: Path, corpus: Path) -> list[tuple[str, ...]]:
    """Write the sentences, and return their rows of the manifest."""
    rows: list[tuple[str, ...]] = []
    for language, prompts in SENTENCES.items():
        for prompt in prompts.split():
            path = f"{language}/{prompt}.opus"
            write_opus(corpus / path, read_prompt(sounds, language, prompt))
            rows.append((path, language, VOICES[language].speaker, VOICES[language].gender))
    return rows


def splice_dialogues(sounds: Path, corpus: Path) -> list[Turn]:
    """Write the dialogues, and return their turns."""
    turns = []
    for languages, prompts in DIALOGUES.items():
        path = f"dialogues/{'-'.join(languages)}.opus"
        samples: Floats = PAUSE
        for position, prompt in enumerate(prompts.split()):
            language = languages[position % 2]
            # Trimmed, so that the reference turns start and end with the speech.
            speech, _ = librosa.effects.trim(read_prompt(sounds, language, prompt), top_db=40)
            if len(speech) < SHORTEST_TURN_SECONDS * SAMPLE_RATE:
                raise SystemExit(f"{language}/{prompt} is too short for a turn")
            start, end = len(samples) / SAMPLE_RATE, (len(samples) + len(speech)) / SAMPLE_RATE
            turns.append(Turn(path, start, end, VOICES[language].speaker, language))
            samples = np.concatenate([samples, speech, PAUSE])
        write_opus(corpus / path, samples)
    return turns


def write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text, lineterminator="\n").writerows([header, *rows])


def rttm_line(turn: Turn) -> str:
    return (
        f"SPEAKER {turn.path.removesuffix('.opus')} 1 {turn.start:.3f} {turn.end - turn.start:.3f}"
        f" <NA> <NA> {turn.speaker} <NA> <NA>\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    bundled = Path(__file__).parents[1] / "slid_batch" / "sample_corpus"
    parser.add_argument("corpus", nargs="?", type=Path, default=bundled, help="where to write")
    corpus = parser.parse_args().corpus
    with tempfile.TemporaryDirectory() as scratch:
        sounds = unpack_packages(Path(scratch))
        sentences = cut_sentences(sounds, corpus)
        turns = splice_dialogues(sounds, corpus)
    dialogues = [(path, "", "", "") for path in dict.fromkeys(turn.path for turn in turns)]
    header = ("path", "language", "speaker", "gender")
    write_csv(corpus / "manifest.csv", header, sentences + dialogues)
    write_csv(corpus / "turns.csv", Turn._fields, turns)
    (corpus / "reference.rttm").write_text("".join(map(rttm_line, turns)), encoding="utf-8")


if __name__ == "__main__":
    main()
