"""What a clustering study found, as tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slid_batch.evaluation.clustering import purity
from slid_batch.evaluation.projection import Matrix
from slid_batch.evaluation.text_tables import number, text_table

METHODS = {"kmeans": "k-means", "ward": "Ward"}
LABELS = ("language", "speaker")
_LANGUAGES_SHOWN = 4


@dataclass(frozen=True)
class MethodResult:
    fitted_segments: int
    silhouette: float | None
    sizes: list[int]
    counts: dict[str, pd.DataFrame]
    """For each of `LABELS`: the `segments` of each `cluster` and label, commonest first."""

    def purity(self, label: str) -> float | None:
        return purity(self.counts[label])

    def shares(self, label: str) -> pd.DataFrame:
        counts = self.counts[label]
        totals = counts.groupby("cluster")["segments"].transform("sum")
        return counts.assign(share=counts["segments"] / totals)


@dataclass(frozen=True)
class ClusterStudy:
    features: str
    folder: str
    recordings: int
    segments: int
    variance: float
    components: int
    """How many principal components hold the share `variance`."""
    variance_shares: Matrix
    elbow: pd.DataFrame
    """K-means' `inertia` and `silhouette` for each count of `clusters`."""
    clusters: int
    methods: dict[str, MethodResult]

    def tables(self) -> dict[str, pd.DataFrame]:
        shares = self.variance_shares
        pca = {"component": np.arange(len(shares)) + 1, "share": shares}
        tables = {"pca": pd.DataFrame(pca | {"cumulative": shares.cumsum()}), "elbow": self.elbow}
        for label in LABELS:
            frames = [result.shares(label).assign(method=m) for m, result in self.methods.items()]
            columns = ["method", "cluster", label, "segments", "share"]
            tables[f"{label}_shares"] = pd.concat(frames, ignore_index=True)[columns]
        return tables

    def figures(self) -> dict[str, Any]:
        """Return the content of summary.json."""
        keys = ("features", "recordings", "segments", "variance", "components", "clusters")
        return {key: getattr(self, key) for key in keys} | {
            method: {
                "fitted_segments": result.fitted_segments,
                "silhouette": result.silhouette,
                "sizes": result.sizes,
                **{f"{label}_purity": result.purity(label) for label in LABELS},
            }
            for method, result in self.methods.items()
        }

    def __str__(self) -> str:
        heading = [
            f"{self.segments:,} segments of {self.recordings:,} recordings, from {self.features}",
            f"PCA: {self.components} of {len(self.variance_shares)} components hold "
            f"{self.variance:.0%} of the variance; the first two hold "
            f"{self.variance_shares[:2].sum():.1%}",
        ]
        curve = [
            [str(count), f"{inertia:.2f}", number(silhouette, ".3f")]
            for count, inertia, silhouette in self.elbow.itertuples(index=False)
        ]
        scores = [
            [
                METHODS[method],
                f"{result.fitted_segments:,}",
                number(result.silhouette, ".3f"),
                *(number(result.purity(label)) for label in LABELS),
            ]
            for method, result in self.methods.items()
        ]
        header = [f"{self.clusters} clusters", "fitted on", "silhouette"]
        paragraphs = [
            heading,
            text_table(["k-means clusters", "inertia", "silhouette"], curve),
            text_table([*header, *(f"{label} purity" for label in LABELS)], scores),
            *(_composition(METHODS[method], result) for method, result in self.methods.items()),
            [f"Tables and plots: {self.folder}"],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _composition(name: str, result: MethodResult) -> list[str]:
    leading = result.shares("language").groupby("cluster").head(_LANGUAGES_SHOWN)
    rows = []
    for cluster, size in enumerate(result.sizes):
        own = leading[leading["cluster"] == cluster]
        shares = (
            f"{x} {share:.0%}" for x, share in zip(own["language"], own["share"], strict=True)
        )
        rows.append([str(cluster), f"{size:,}", ", ".join(shares) or "-"])
    return text_table([f"{name} cluster", "segments", "commonest languages"], rows)
