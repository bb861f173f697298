"""The selector beside cross_val_score, and each optimiser over ten seeds, on real features.

python -m tests.benchmarks.selection [speed] [optimisers] [--out OUT] [--features encoder,prosody]

Without an OUT that holds the features, it extracts Common Voice's, from SLID_CORPORA.
"""

import argparse
import tempfile
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import slid_batch
from slid_batch.config.settings import ClusterSettings
from slid_batch.config.training import SelectionSettings
from slid_batch.engine.cluster import connect
from slid_batch.selection.neighbours import NeighbourError
from slid_batch.selection.selector import METHODS, SubsetSelector
from slid_batch.training.folds import deal_folds
from slid_batch.training.sampling import read_sample, stratified_quotas
from slid_batch.training.splits import choose_test
from tests.benchmarks.timing import cpu_seconds, medians, show
from tests.helpers import CORPORA
from tests.training.tables import dataset_in

DEFAULTS = SelectionSettings()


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


def speed(features, rows):
    """Our time is that of the whole search. The peer scores every 25th of the same subsets."""
    values, codes, folds = rows
    scaled = StandardScaler().fit_transform(values)

    def peer(subsets):
        model = KNeighborsClassifier()
        return [1 - cross_val_score(model, scaled[:, s], codes, cv=folds).mean() for s in subsets]

    for method in ("dbo", "random"):
        subsets, errors = subsets_scored(method, rows)
        some = subsets[::25]
        gap = np.abs(peer(some) - errors[::25]).max()
        ways = partial(cpu_seconds, peer, some), partial(cpu_seconds, select, method, 0, *rows)
        theirs, ours = 1000 * np.array(medians(2, *ways)) / [len(some), len(subsets)]
        show(
            f"{features}, {method}",
            f"{theirs:.1f}",
            f"{ours:.2f}",
            f"{theirs / ours:.1f}x",
            f"{gap:.4f}",
        )


def optimisers(features, rows, methods):
    found = {method: [select(method, seed, *rows) for seed in range(10)] for method in methods}
    costs = {method: np.array([each.fitness_ for each in found[method]]) for method in methods}
    for method in sorted(methods, key=lambda method: costs[method].mean()):
        size = np.mean([each.support_.sum() for each in found[method]])
        wins = "-" if method == "dbo" else np.sum(costs["dbo"] < costs[method])
        show(
            f"{features}, {method}",
            f"{costs[method].mean():.4f} ± {costs[method].std():.4f}",
            f"{size:.0f}",
            wins,
        )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["speed", "optimisers"])
    parser.add_argument("--out")
    parser.add_argument("--features", default="encoder,prosody")
    parser.add_argument("--rivals", default=",".join(METHODS[1:]))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, connect(ClusterSettings()) as client:
        if not options.out:
            manifest = CORPORA / "commonvoice" / "manifest.csv"
            slid_batch.extract(manifest, scratch, features=options.features, client=client)
        out = options.out or scratch
        sets = {name: training_rows(out, name, client) for name in options.features.split(",")}
    with threadpool_limits(1):
        if "speed" in options.parts:
            show("CPU ms a subset", "cross_val_score", "slid", "Ratio", "Largest gap in error")
            for name, rows in sets.items():
                speed(name, rows)
        if "optimisers" in options.parts:
            show("Ten seeds", "Fitness", "Features", "Seeds that DBO wins")
            for name, rows in sets.items():
                optimisers(name, rows, ["dbo", *options.rivals.split(",")])


if __name__ == "__main__":
    main()
