"""The manual's examples run as they are written, and its links lead somewhere."""

import logging
import os
import re
import runpy
import shlex
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import typer
from typer.testing import CliRunner

import slid_batch
from slid_batch.cli.main import app
from slid_batch.config.settings import Settings, load_settings
from tests.helpers import prompts, write_audio

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Each has a test of its own that checks its results, and deployment.md has tests/deploy.
TESTED_JOBS = ("curate_for_asr.py", "classical_study.py", "dbo_lstm_study.py")


def examples_in(file):
    """Return (kind, text) pairs. A configuration's example is in the comment at its top."""
    text, found = file.read_text(), []
    blocks = BLOCK.findall(text) or [("sh", text.replace("#   ", "") * (file.suffix == ".toml"))]
    for kind, body in blocks:
        if kind == "sh":
            lines = re.findall(r"^(?:slid |python jobs/).*", body.replace("\\\n", ""), re.MULTILINE)
            found += [(kind, line) for line in lines if not any(j in line for j in TESTED_JOBS)]
        elif kind in ("python", "toml"):
            found.append((kind, body))
    return found


WITH_EXAMPLES = [
    file
    for file in (*PAGES, *sorted(ROOT.glob("conf/*.toml")))
    if examples_in(file) and file.name not in ("deployment.md", "nightly.toml")
]


@pytest.fixture(scope="module")
def quick(client):
    """Whatever an example says, it gets the tests' cluster, the smallest Whisper and no tuning."""
    validate = Settings.model_validate

    def quickened(sections):
        own = {
            "cluster": {"scheduler": client.scheduler.address, "workers": None},
            "extract": {"encoder": "tiny"},
            "train": {"tune": False, "cross_gender": False},
        }
        if sections.get("identify", {}).get("model", "small") == "small":
            own["identify"] = {"model": "tiny"}
        return validate(sections | {key: sections.get(key, {}) | own[key] for key in own})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Settings, "model_validate", quickened)
        # Jobs take these over, as a program may.
        patch.setattr(signal, "signal", lambda *_: None)
        patch.setattr(logging, "basicConfig", lambda **_: None)
        patch.setattr(logging.getLogger("slid_batch"), "setLevel", lambda _: None)
        yield


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, quick):
    """The files that examples name, and an OUT. The labels are made up; only running counts."""
    folder = tmp_path_factory.mktemp("manual")
    work, rows = folder / "work", []
    for language, spoken in {"de": "en", "es": "es", "it": "it"}.items():
        for number, samples in enumerate(prompts(spoken)[:3]):
            name = f"{language}{number}.wav"
            write_audio(work / "calls" / name, samples[:32_000])
            os.utime(work / "calls" / name, (1e9, 1e9))
            rows.append({"id": name, "path": name, "language": language, "speaker": name[:3]})
    calls = pd.DataFrame(rows).assign(text="hello")
    calls.to_csv(work / "calls/manifest.csv", index=False)
    calls.assign(path="calls/" + calls.path).to_csv(work / "labelled.csv", index=False)
    # As a Kaldi directory, the folder has the same labels as its manifest.
    kaldi = {"wav.scp": "path", "utt2lang": "language", "utt2spk": "speaker", "text": "text"}
    for name, column in kaldi.items():
        calls[["id", column]].to_csv(work / "calls" / name, sep=" ", header=False, index=False)
    soundfile.write(work / "call.mp3", np.concatenate([samples[:32_000]] * 2), 16_000)
    write_audio(work / "audiobooks/Italian/Male/01.wav", samples)
    (work / "references").mkdir()
    (work / "references/de0.rttm").write_text("SPEAKER de0 1 0 2 <NA> <NA> ann <NA> <NA>\n")
    for name in ("conf", "jobs"):
        (work / name).symlink_to(ROOT / name)
    slid_batch.run(work / "calls", work / "out", features="mfcc44,encoder", audio=False)
    slid_batch.train(work / "out", model="nb", name="mine")
    shutil.copytree(work / "out", folder / "out")
    return folder


def run_line(line, monkeypatch):
    program, *arguments = shlex.split(line, comments=True)
    if program == "slid":
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
    else:
        monkeypatch.setattr(sys, "argv", arguments)
        runpy.run_path(arguments[0], run_name="__main__")


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: file.name)
def test_a_pages_examples_run_in_order(file, prepared, monkeypatch):
    monkeypatch.chdir(prepared / "work")
    for name in ("out", "calls-out"):
        shutil.rmtree(name, ignore_errors=True)
    if "audiobooks/" not in examples_in(file)[0][1]:  # Another corpus needs an OUT of its own.
        shutil.copytree(prepared / "out", "out")
    for kind, text in examples_in(file):
        if kind == "sh":
            run_line(text, monkeypatch)
        elif kind == "python":
            exec(compile(text, file.name, "exec"), {})
        else:
            Path("example.toml").write_text(text)
            with monkeypatch.context() as patch:
                patch.delattr(Settings, "model_validate")
                assert load_settings("example.toml", {}) != Settings()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_the_commands_in_running_text_exist():
    commands, broken = typer.main.get_command(app).commands, []
    for page in PAGES:
        text = BLOCK.sub("", page.read_text())
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
        for name, rest in re.findall(r"`slid ([a-z]+)([^`]*)`", text):
            params = commands[name].params if name in commands else None
            known = {flag for each in params or () for flag in (*each.opts, *each.secondary_opts)}
            if params is None or set(re.findall(r"--[\w-]+", rest)) - known:
                broken.append(f"{page.name}: slid {name}{rest}")
    assert not broken
