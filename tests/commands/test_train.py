import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slid_batch
from slid_batch import SlidError, UsageError, train
from slid_batch.storage import Location
from slid_batch.training.card import read_card
from tests.helpers import slid, write_voice
from tests.training.tables import planted, recordings_of, speakers, write_features

RECORDINGS = recordings_of(speakers(de=5, es=5, it=5))


@pytest.fixture
def out(tmp_path):
    dialects = RECORDINGS.assign(label=RECORDINGS["label"].replace({"de": "de-CH"}))
    return write_features(tmp_path, dialects, planted(RECORDINGS))


def test_the_command_follows_its_options(out, client):
    options = ["--model", "nb", "--name", "mine", "--target", "label", "--languages", "German,it"]
    done = slid("train", out, *options, "--scheduler", client.scheduler.address)
    assert "Best on validation: mine, version 1" in done.stdout
    assert read_card(Location.parse(out / "models" / "mine")).labels == ("de-CH", "it")
    metrics = json.loads((out / "models" / "mine" / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["macro_f1"], metrics["grouped_by"]) == (1, 1, "speaker")


def test_the_strongest_set_is_the_default_and_its_lists_are_no_features(out, client):
    write_features(out, RECORDINGS, planted(RECORDINGS, columns=3), name="encoder")
    features = read_card(Location.parse(train(out, model="nb", client=client).best.folder)).features
    assert (features.name, len(features.columns)) == ("encoder", 3)
    assert train(out, model="nb", features="mfcc44", client=client).protocol.features == "mfcc44"


@pytest.mark.parametrize("same", ["bytes", "features"])
def test_copies_of_a_recording_stay_together(tmp_path, client, same):
    """Two machines round neural features differently, and a new tag changes only the bytes."""
    ids, values = RECORDINGS["recording_id"], planted(RECORDINGS)
    rows = pd.concat([RECORDINGS, RECORDINGS.assign(recording_id="copy of " + ids)])
    if same == "bytes":
        rows["digest"] = [*ids, *ids]
    rows["speaker"] = rows["recording_id"]
    write_features(tmp_path, rows, np.concatenate([values, values + 1e-5 * (same == "bytes")]))
    best = train(tmp_path, model="nb", client=client).best
    split = pd.read_parquet(Path(best.folder) / "versions" / "1" / "split.parquet")
    originals = split.groupby(split["recording_id"].str.removeprefix("copy of "))
    assert originals["side"].nunique().max() == 1
    assert split["group"].nunique() == len(RECORDINGS)


def test_stretches_of_one_file_are_no_copies_and_older_rows_are_counted(tmp_path, client, caplog):
    corpus, out = tmp_path / "list.csv", tmp_path / "out"
    write_voice(tmp_path / "long.wav", 12)
    write_voice(tmp_path / "gone.wav", 2)
    lines = ["id,path,offset,duration,language,speaker"]
    lines += [f"{n},long.wav,{2 * n},2,{['de', 'it'][n % 2]},{n}" for n in range(6)]
    corpus.write_text("\n".join([*lines, "gone,gone.wav,0,2,de,gone"]))
    slid_batch.extract(corpus, out, client=client)
    corpus.write_text("\n".join(lines))
    config = {"slicing": {"seconds": 1.5}}
    slid_batch.extract(corpus, out, keep_missing=True, config=config, client=client)
    summary = train(out, model="nb", client=client)
    assert summary.protocol.counts["train"].groups + summary.protocol.counts["test"].groups == 6
    assert summary.protocol.outdated_recordings == 1
    assert "older settings left out: 1." in str(summary)
    assert "whose mfcc44 features were made with older settings" in caplog.text


def test_a_classical_model_is_saved_and_loaded_without_importing_torch(out, client):
    folder = train(out, model="nb", client=client).best.folder
    script = f"""
import sys
import slid_batch.training.trainer
from slid_batch.storage import Location
from slid_batch.training.model_folder import dump_weights, load_model
dump_weights(load_model(Location.parse({folder!r})).estimator)
assert "torch" not in sys.modules and None not in sys.modules.values()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("target", "expected"), [("language", "yue"), ("label", "Zürich")])
def test_spellings_of_one_label_or_speaker_are_one(tmp_path, client, target, expected):
    rows = recordings_of(speakers(yue=5, it=5), each=3)
    rows["label"] = rows["label"].replace({"yue": "Zürich"})
    rows.loc[0, ["language", "label"]] = "Cantonese", "zu\u0308rich"
    rows.loc[::3, "speaker"] = rows["speaker"].str.upper()
    write_features(tmp_path, rows, planted(rows))
    protocol = train(tmp_path, model="nb", target=target, client=client).protocol
    assert set(protocol.labels) == {"it", expected}
    assert protocol.counts["train"].groups + protocol.counts["test"].groups == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "mine"}, "--name is for one model"),
        *(({"model": "svm", "name": name}, "bad model name") for name in ("..", "a/b", "/a", "")),
        ({"model": "svm", "name": "small"}, "name of a pretrained model"),
        ({"model": "tree"}, "train.model"),
        ({"target": "gender"}, "train.target"),
        ({"group_by": "file"}, "train.group_by"),
        ({"features": "encoder"}, "no encoder features. First run: slid extract"),
        ({"languages": "de,fr"}, "names fr, .* are: de, es, it"),
        ({"languages": "de"}, "has the language de, and training needs at least two"),
    ],
)
def test_bad_usage_is_refused(out, client, options, message):
    with pytest.raises(UsageError, match=message):
        train(out, client=client, **options)
    assert not (out / "models").exists()


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"language": None}, "no recording has a language"), ({"speaker": None}, "names its speaker")],
)
def test_missing_labels_are_refused(tmp_path, client, labels, message):
    write_features(tmp_path, RECORDINGS.assign(**labels), planted(RECORDINGS))
    with pytest.raises(UsageError, match=message):
        train(tmp_path, group_by="speaker", client=client)


@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_a_faulty_file_is_named(out, client, fault):
    file = next(out.glob("features/*/language=it/*"))
    file.write_bytes(file.read_bytes()[:100]) if fault == "damaged" else file.unlink()
    with pytest.raises(SlidError, match=f"language=it/.* is {fault}"):
        train(out, client=client)


def test_a_value_that_is_no_number_names_its_recording(tmp_path, client):
    values = planted(RECORDINGS)
    values[5, 3] = np.nan
    with pytest.raises(SlidError, match=r"de1-de-0\.wav are not all numbers"):
        train(write_features(tmp_path, RECORDINGS, values), client=client)


def test_one_narrator_a_language_is_refused_even_without_speaker_labels(tmp_path, client):
    manifest = slid_batch.sample(tmp_path / "corpus")
    pd.read_csv(manifest).drop(columns="speaker").to_csv(manifest, index=False)
    slid_batch.extract(manifest, tmp_path / "out", client=client)
    with pytest.raises(UsageError, match="too few voices"):
        train(tmp_path / "out", client=client)


def test_voices_come_from_the_labelled_files_alone_once_they_are_back(tmp_path, client):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    for seed, folder in enumerate(["de", "it", "fr", "unknown"]):
        (corpus / folder).mkdir(parents=True)
        write_voice(tmp_path / "a.wav", seed=seed)
        (tmp_path / "a.wav").rename(corpus / folder / os.fsdecode(b"caf\xe9.wav"))
    slid_batch.extract(corpus, out, layout="{language}", client=client)
    away = corpus.rename(tmp_path / "away")
    for _ in range(2):
        with pytest.raises(SlidError, match="3 of the 3 recordings cannot be read"):
            train(out, client=client)
    away.rename(corpus)
    for languages in (None, "de,it"):
        with pytest.raises(UsageError, match="too few voices"):
            train(out, languages=languages, client=client)
        heard = pd.read_parquet(out / "voices")["recording_id"].str.partition("/")[0]
        assert sorted(heard) == ["de", "fr", "it"]


def test_removing_the_speaker_labels_does_not_inflate_the_score(corpora, client, tmp_path):
    summaries = []
    for name, corpus in (("speaker", "manifest.csv"), ("voice", "")):
        layout = None if corpus else "{language}/{gender}"
        out = tmp_path / name
        slid_batch.extract(corpora / "telephone" / corpus, out, layout=layout, client=client)
        summaries.append(train(out, model="svm", languages="fr,it,es", client=client))
        assert summaries[-1].protocol.grouped_by == name
    named, unnamed = (summary.models[0].test.accuracy for summary in summaries)
    assert unnamed == pytest.approx(named, abs=0.15)
    assert named < 0.7
