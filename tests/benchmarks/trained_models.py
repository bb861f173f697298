"""The accuracy of trained models on real speech, from SLID_CORPORA.

python -m tests.benchmarks.trained_models [study] [classical] [lstm]
"""

import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import slid_batch
from slid_batch.config.settings import ClusterSettings
from slid_batch.engine.cluster import connect
from tests.benchmarks.common_voice import fresh_out
from tests.benchmarks.timing import show
from tests.helpers import CORPORA

STUDY_SETTINGS = Path(__file__).parents[2] / "conf" / "classical-study.toml"
CLIPS_PER_LANGUAGE = 8
LSTM_RUNS = (
    {"model": "lstm", "features": "encoder", "select": "dbo"},
    {"model": "lstm", "features": "encoder"},
    {"model": "lstm", "features": "prosody", "select": "dbo"},
    {"model": "svm", "features": "prosody", "select": "dbo"},
)


def percent(scores):
    return f"{scores.accuracy:.1%}"


def interval(scores):
    return " to ".join(f"{bound:.1%}" for bound in scores.accuracy_interval)


def study(folder):
    """The training of jobs/classical_study.py, on a tree that names no speaker and a manifest."""
    on_tree = tomllib.loads(STUDY_SETTINGS.read_text())
    on_manifest = {key: section for key, section in on_tree.items() if key != "corpus"}
    corpus = CORPORA / "telephone"
    show("Split", *(f"`{kind}`" for kind in on_tree["train"]["model"]))
    with connect(ClusterSettings(), preload=["slid_batch.training.trainer"]) as client:
        slid_batch.extract(corpus, folder / "tree", config=on_tree, client=client)
        slid_batch.extract(
            corpus / "manifest.csv", folder / "named", config=on_manifest, client=client
        )
        for title, out, group_by in (
            ("By file, as published", "tree", "recording"),
            ("By named speaker", "named", None),
            ("By voice, with no speaker named", "tree", None),
        ):
            options = {"languages": "fr,it,es", "group_by": group_by, "config": on_manifest}
            summary = slid_batch.train(folder / out, **options, client=client)
            show(title, *(percent(model.test) for model in summary.models))


def classical(folder):
    summary = slid_batch.train(fresh_out(folder), features="encoder")
    for side in ("train", "test"):
        counts = summary.protocol.counts[side]
        print(f"{side}: {counts.recordings:,} clips by {counts.groups} speakers")
    print(f"chance {summary.protocol.chance:.1%}, commonest {summary.protocol.majority_share:.1%}")
    show("Model", "Validation", "Test", "95% interval", "Men to women", "Women to men")
    for model in summary.leaderboard:
        scores = percent(model.validation), percent(model.test), interval(model.test)
        show(f"`{model.name}`", *scores, *map(percent, model.cross_gender.values()))

    clips = pd.read_csv(CORPORA / "voxlingua" / "manifest.csv").sample(frac=1, random_state=0)
    is_known = clips["language"] != "Urdu"
    clips = clips[is_known].groupby("language").head(CLIPS_PER_LANGUAGE).copy()
    clips["path"] = [CORPORA / "voxlingua" / path for path in clips["path"]]
    clips.to_csv(manifest := folder / "voxlingua.csv", index=False)
    [linear] = (model for model in summary.models if model.name == "linear")
    slid_batch.identify(manifest, folder / "voxlingua", model=linear.folder)
    found = slid_batch.evaluate(folder / "voxlingua").languages
    print(f"`linear` on VoxLingua107: {found.accuracy * found.count:.0f} of {found.count} clips")


def lstm(folder):
    out = fresh_out(folder)
    show("`slid train out`", "Features", "Test", "95% interval", "Five folds", "Seconds")
    for options in LSTM_RUNS:
        started = time.perf_counter()
        [model] = slid_batch.train(out, **options).models
        seconds = time.perf_counter() - started
        selection = model.details.get("selection")
        folds = [fold["accuracy"] for fold in model.details.get("folds", ())]
        show(
            "`" + " ".join(f"--{key} {value}" for key, value in options.items()) + "`",
            f"{len(selection['selected'])} of {selection['columns']}" if selection else "All",
            percent(model.test),
            interval(model.test),
            f"{np.mean(folds):.1%} ± {np.std(folds):.1%}" if folds else "",
            round(seconds),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (study, classical, lstm)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
