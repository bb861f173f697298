"""`slid identify` with real models. Most tests take a small Whisper, to stay quick."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import slid_batch
from slid_batch.language.models import Checkpoint
from tests import sounds
from tests.helpers import SAMPLE, ledger, prompts, slid, spoil, table, write_audio

RATE = 16_000


@pytest.fixture
def corpus(tmp_path):
    for language in ("en", "it", "ru"):
        write_audio(tmp_path / f"corpus/{language}/0.wav", prompts(language)[0])
    return tmp_path / "corpus"


def languages(out):
    return table(out, "languages").set_index("recording_id")


def test_every_kind_of_recording_gets_its_outcome(tmp_path, corpus):
    write_audio(corpus / "ring.wav", sounds.sound(sounds.ring, 0, 8))
    write_audio(corpus / "silence.wav", np.zeros(3 * RATE))
    write_audio(corpus / "blip.wav", prompts("en")[0][: RATE // 2])
    (corpus / "page.wav").write_text("<html>")
    done = slid("identify", corpus, tmp_path / "out", "--failure-budget", 1, "--workers", 1)
    assert "Languages: 2 no_speech, 1 " in done.stdout
    rows = languages(tmp_path / "out")
    assert dict(rows.language.fillna(rows.outcome)) == {
        **{f"{language}/0.wav": language for language in ("en", "it", "ru")},
        "ring.wav": "no_speech",
        "silence.wav": "no_speech",
        "blip.wav": "too_short",
    }
    assert ledger(tmp_path / "out", "identify").status["page.wav"] == "failed"
    row = rows.loc["it/0.wav"]
    assert row.candidates[0] == {"language": "it", "probability": row.confidence}
    assert (row.model, round(row.speech_seconds)) == ("openai/whisper-small", 6)
    assert len(table(tmp_path / "out", "language_spans")) == 3


def test_a_passage_in_another_language_has_its_own_span(tmp_path, client):
    pause = np.zeros(RATE // 2, np.float32)
    russian, italian = ([np.r_[clip, pause] for clip in prompts(each)] for each in ("ru", "it"))
    parts = [np.concatenate(clips) for clips in (russian, italian[:4], russian[::-1])]
    write_audio(tmp_path / "call.wav", np.concatenate(parts))
    slid_batch.identify(tmp_path / "call.wav", tmp_path / "out", model="base", client=client)
    spans = table(tmp_path / "out", "language_spans")
    assert list(spans.language) == ["ru", "it", "ru"]
    assert list(spans.end) == pytest.approx(np.cumsum(list(map(len, parts))) / RATE, abs=1.5)
    assert list(languages(tmp_path / "out").language) == ["ru"]


def test_languages_narrow_the_choice_and_are_remembered(tmp_path, corpus, client):
    out = tmp_path / "out"
    slid_batch.identify(corpus, out, model="base", languages="Italian, RUS", client=client)
    rows = languages(out)
    assert list(rows.language.fillna(rows.outcome)) == ["unknown", "it", "ru"]
    assert {c["language"] for c in rows.candidates["en/0.wav"]} == {"it", "ru"}
    spoil(corpus)
    assert slid_batch.identify(corpus, out, layout="{language}", client=client).processed == 0
    assert list(languages(out).declared_language) == ["en", "it", "ru"]


def test_stored_speech_gives_the_rows_of_a_fresh_run(tmp_path, corpus, client):
    slid_batch.identify(corpus, tmp_path / "out", model="base", client=client)
    parts = sorted((tmp_path / "out/speech").iterdir())
    for name in ("out", "fresh"):
        slid_batch.identify(corpus, tmp_path / name, model="tiny", client=client)
    assert sorted((tmp_path / "out/speech").iterdir()) == parts
    for folder in ("languages", "language_spans"):
        pd.testing.assert_frame_equal(
            table(tmp_path / "out", folder), table(tmp_path / "fresh", folder)
        )


def test_models_work_offline_and_from_a_folder(tmp_path, corpus):
    (tmp_path / "mine").mkdir()
    for path in Checkpoint.named("tiny").source.fetch():
        (tmp_path / "mine" / path.name).symlink_to(path)
    slid("fetch", "--model", "tiny")
    offline = {"env": os.environ | {"HF_HUB_OFFLINE": "1"}}
    slid("identify", corpus / "it", "out", "--model", "mine", cwd=tmp_path, **offline)
    assert list(languages(tmp_path / "out").language) == ["it"]
    assert "1 up to date" in slid("identify", corpus / "it", tmp_path / "out", **offline).stdout


def test_a_failed_download_says_what_to_do(tmp_path, corpus):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = slid("identify", corpus, tmp_path / "out", status=1, env=environment)
    assert "openai/whisper-small" in done.stderr
    assert "slid fetch" in done.stderr


def test_a_model_that_cannot_load_destroys_nothing(tmp_path, corpus, client):
    slid_batch.identify(corpus, tmp_path / "out", model="tiny", client=client)
    before, broken = languages(tmp_path / "out"), tmp_path / "broken"
    broken.mkdir()
    for path in Checkpoint.named("tiny").source.fetch():
        (broken / path.name).write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(slid_batch.UsageError, match=r"model\.safetensors is damaged"):
        slid_batch.identify(corpus, tmp_path / "out", model=broken, client=client)
    pd.testing.assert_frame_equal(languages(tmp_path / "out"), before)
    (broken / "generation_config.json").write_text(json.dumps({"is_multilingual": False}))
    with pytest.raises(slid_batch.UsageError, match="English only"):
        slid_batch.identify(corpus, tmp_path / "out", model=broken, client=client)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model": "smol"}, "no model 'smol'"), ({"languages": "de,elvish"}, "language 'elvish'")],
)
def test_bad_names_are_refused_before_any_work(tmp_path, corpus, options, message):
    with pytest.raises(slid_batch.UsageError, match=message):
        slid_batch.identify(corpus, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("features", ["mfcc44", "encoder"])
def test_a_trained_model_uses_stored_features_or_computes_its_own(tmp_path, client, features):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    for language in ("es", "ru"):
        for index, clip in enumerate(prompts(language)):
            write_audio(corpus / language / f"{language}{index}/take.wav", clip)
    config = {"extract": {"encoder": "tiny"}, "slicing": {"seconds": 3}}
    options = {"features": features, "client": client}
    slid_batch.extract(corpus, out, layout="{language}/{speaker}", config=config, **options)
    slid_batch.train(out, model="svm", name="mine", **options)

    write_audio(tmp_path / "new/music.wav", sounds.sound(sounds.chords, 0, 5))
    shutil.copytree(corpus / "es", tmp_path / "new/es")
    slid_batch.identify(
        tmp_path / "new", tmp_path / "other", model=out / "models/mine", client=client
    )
    spoil(corpus)
    slid_batch.identify(corpus, out, model="mine", client=client)

    stored, computed = languages(out), languages(tmp_path / "other")
    assert [row[0]["language"] for row in stored.candidates] == list(stored.declared_language)
    assert computed.outcome["music.wav"] == "no_speech"
    assert list(computed.confidence[:6]) == pytest.approx(list(stored.confidence[:6]), abs=0.02)
    assert not (tmp_path / "other/features").exists()


def test_encoder_features_have_a_summary_and_steps(tmp_path, client):
    clip, config = SAMPLE / "it/vm-nobox.opus", {"extract": {"encoder": "tiny"}}
    slid_batch.extract(clip, tmp_path, features="mfcc44,encoder", config=config, client=client)
    rows, plain = table(tmp_path, "features/encoder"), table(tmp_path, "features/mfcc44")
    pd.testing.assert_frame_equal(rows[["start", "end"]], plain[["start", "end"]])
    assert [len(steps) for steps in rows.state_384_steps] == list((rows.end - rows.start).round())
    assert list(map(np.mean, rows.state_001_steps)) == pytest.approx(list(rows.state_001), abs=0.02)


def test_awkward_files_are_all_german(tmp_path, corpora, client):
    expected = pd.read_csv(corpora / "awkward/expected.csv", index_col=0).status
    slid_batch.identify(corpora / "awkward/audio", tmp_path, failure_budget=1, client=client)
    assert set(languages(tmp_path).language[expected.index[expected == "ok"]]) == {"de"}
    assert dict(ledger(tmp_path, "identify").status) == dict(expected[expected != "ignored"])


@pytest.mark.parametrize("channels", ["auto", "split"])
def test_loud_music_on_the_other_channel_hides_nothing(channels):
    words = np.concatenate(prompts("it")[:2])
    music = sounds.sound(sounds.chords, 2, len(words) / RATE)
    call = np.column_stack([0.1 * words, 2 * music])
    heard = slid_batch.identify_audio(call, RATE, model="base", channels=channels)
    assert (heard.language, heard.confidence > 0.9) == ("it", True)
