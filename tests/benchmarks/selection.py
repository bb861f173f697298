"""The selector beside cross_val_score, and each optimiser over ten seeds, on real features.

python -m tests.benchmarks.selection [speed] [optimisers]

The features are those of Common Voice's training speakers, from SLID_CORPORA.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from slid_batch.config.settings import ClusterSettings
from slid_batch.config.training import SelectionSettings
from slid_batch.engine.cluster import connect
from slid_batch.selection.neighbours import NeighbourError
from slid_batch.selection.selector import METHODS, SubsetSelector
from slid_batch.training.folds import deal_folds
from slid_batch.training.sampling import read_sample, stratified_quotas
from slid_batch.training.splits import choose_test
from tests.benchmarks.common_voice import fresh_out
from tests.benchmarks.timing import cpu_seconds, show
from tests.training.tables import dataset_in

DEFAULTS = SelectionSettings()
SEEDS = 10


def training_rows(out, features, client):
    data = dataset_in(out, client, features)
    training = data.used & ~choose_test(data, share=0.2, seed=42)
    quotas = stratified_quotas(data.recordings, data.codes, training, DEFAULTS.rows)
    sample = read_sample(data.recordings, quotas, client)
    folds = deal_folds(data, sample.owners, count=3, seed=42)
    return sample.values.result(), data.codes[sample.owners], folds


def select(method, seed, values, codes, folds):
    selector = SubsetSelector(method, most_share=DEFAULTS.most_share, cv=folds, random_state=seed)
    return selector.fit(values, codes)


def subsets_scored(method, rows):
    """Return the distinct subsets of a real search, and our error for each."""
    subsets, errors, score = [], [], NeighbourError.__call__

    def note(self, some, anchor):
        subsets.extend(some)
        errors.extend(score(self, some, anchor))
        return errors[-len(some) :]

    with patch.object(NeighbourError, "__call__", note):
        select(method, 0, *rows)
    return np.array(subsets), np.array(errors)


def peer_errors(subsets, scaled, codes, folds):
    model = KNeighborsClassifier()
    return [1 - cross_val_score(model, scaled[:, s], codes, cv=folds).mean() for s in subsets]


def speed(sets):
    """Our time is that of the whole search. The peer scores every 25th of the same subsets."""
    show("Features", "Search", "`cross_val_score`", "slid", "Ratio", "Largest gap in error")
    for features, rows in sets.items():
        scaled = StandardScaler().fit_transform(rows[0])
        for method in ("dbo", "random"):
            subsets, errors = subsets_scored(method, rows)
            some = subsets[::25]
            peer = partial(peer_errors, some, scaled, *rows[1:])
            gap = np.abs(peer() - errors[::25]).max()
            theirs = 1000 * cpu_seconds(peer) / len(some)
            ours = 1000 * cpu_seconds(select, method, 0, *rows) / len(subsets)
            times = f"{theirs:.1f}", f"{ours:.2f}", f"{theirs / ours:.1f}x"
            show(f"`{features}`", f"`{method}`", *times, f"{gap:.4f}")


def optimisers(sets):
    rows = sets["prosody"]
    searches = (delayed(select)(m, seed, *rows) for m in METHODS for seed in range(SEEDS))
    found = [(each.fitness_, each.support_.sum()) for each in Parallel(-1)(searches)]
    costs, sizes = np.array(found).T.reshape(2, len(METHODS), SEEDS)
    show("Optimiser", "Fitness", f"Features, of {rows[0].shape[1]}", "Seeds in which `dbo` wins")
    for at in np.argsort(costs.mean(axis=1)):
        wins = "-" if METHODS[at] == "dbo" else np.sum(costs[METHODS.index("dbo")] < costs[at])
        fitness = f"{costs[at].mean():.4f} ± {costs[at].std():.4f}"
        show(f"`{METHODS[at]}`", fitness, f"{sizes[at].mean():.0f}", wins)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        out = fresh_out(Path(scratch))
        with connect(ClusterSettings()) as client:
            sets = {name: training_rows(out, name, client) for name in ("encoder", "prosody")}
    print(f"{len(sets['prosody'][0]):,} segments")
    parts = {part.__name__: part for part in (speed, optimisers)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name](sets)


if __name__ == "__main__":
    main()
