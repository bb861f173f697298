"""Languages that differ only in the order of their steps, which no summary can tell apart."""

import numpy as np

from slid_batch.lstm.plan import Examples, Plan
from tests.training.tables import recordings_of, speakers, write_features

PLAN = Plan(2, 0.01, 16, 12, 0.1, epochs=12, patience=None, seed=0)
QUICK = {"learning_rate": 0.01, "batch_size": 16, "hidden_units": 12, "dropout": 0.1, "epochs": 10}


def slopes(codes, *, columns=4, seed=0):
    """The first two columns rise for label 0 and fall for label 1, over three to six steps."""
    random = np.random.default_rng(seed)
    sequences = np.full((len(codes), 6, columns), np.nan, np.float32)
    for row, code in zip(sequences, codes, strict=True):
        steps = random.integers(3, 7)
        row[:steps] = 0.3 * random.standard_normal((steps, columns))
        row[:steps, :2] += np.linspace(-1, 1, steps)[:, None] * (1 - 2 * code)
    return sequences


def examples(rows, seed=0):
    codes = np.arange(rows) % 2
    return Examples(slopes(codes, seed=seed), codes)


def write_slopes(out, each=15, **options):
    recordings = recordings_of(speakers(de=each, it=each))
    sequences = slopes((recordings.language == "it").repeat(3))
    write_features(out, recordings, sequences, name="prosody", **options)
    return recordings, sequences
