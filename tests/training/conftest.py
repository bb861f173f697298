import numpy as np
import pandas as pd
import pytest

from slid_batch.config.training import TrainSettings
from slid_batch.storage import Location
from slid_batch.training.card import FeatureDescription
from slid_batch.training.dataset import build_dataset
from slid_batch.training.splits import split_dataset


@pytest.fixture(scope="session")
def make_rows():
    """Rows and values in which each voice and each language has a direction of its own."""

    def make(voices, *, language_strength=3.0, voice_strength=0.3, columns=12, recordings=2):
        rows = pd.DataFrame(
            [
                (f"{number:03}-{recording}.wav", segment, language, speaker)
                for number, (speaker, language) in enumerate(voices)
                for recording in range(recordings)
                for segment in range(2)
            ],
            columns=["recording_id", "segment", "language", "speaker"],
        )
        random = np.random.default_rng(0)
        values = random.normal(size=(len(rows), columns))
        for column, strength in (("language", language_strength), ("speaker", voice_strength)):
            codes, names = pd.factorize(rows[column], use_na_sentinel=False)
            values += strength * random.normal(size=(len(names), columns))[codes]
        return rows, values.astype(np.float32)

    return make


@pytest.fixture(scope="session")
def voices():
    """(speaker, language) pairs from the number of speakers of each language."""
    return lambda **counts: [(f"{code}{n}", code) for code in counts for n in range(counts[code])]


@pytest.fixture(scope="session")
def run_training(client, tmp_path_factory):
    from slid_batch.training.trainer import train_models

    def run(rows, values, model):
        settings = TrainSettings(model=model)
        data = build_dataset(rows, values, target="language")
        split = split_dataset(data, test_share=0.2, folds=3, seed=42)
        models = Location.parse(tmp_path_factory.mktemp("models"))
        columns = [f"column_{n}" for n in range(values.shape[1])]
        features = FeatureDescription(name="mfcc44", settings={}, fingerprint="f", columns=columns)
        folders = {kind: models / kind for kind in settings.model}
        summary = train_models(
            folders, data, split, features=features, settings=settings, client=client
        )
        return summary, data, split

    return run


@pytest.fixture(scope="session")
def trained(run_training, make_rows, voices):
    """Every kind of model, on languages that overlap a little."""
    rows, values = make_rows(voices(de=10, es=10, it=10), language_strength=0.8)
    return run_training(rows, values, "knn,svm,rf")
