"""The clustering study's plots, as PNG files."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import dendrogram

from slid_batch.evaluation.cluster_study import LABELS, METHODS, ClusterStudy
from slid_batch.evaluation.drawing import COLOURS, literal, png
from slid_batch.evaluation.projection import Matrix

_MOST_COLUMNS = 30
_LEAST_HEIGHT = 1e-5  # Of the tree's. Below it, a distance is only rounding.


def draw_plots(study: ClusterStudy, points: pd.DataFrame, tree: Matrix) -> dict[str, bytes]:
    """`points` are some rows of the segments table, and `tree` is SciPy's linkage of some."""
    figures = {
        "pca": _pca(study, points),
        "elbow": _elbow(study),
        "dendrogram": _dendrogram(tree, study.clusters),
    }
    for label in LABELS:
        if study.methods["kmeans"].purity(label) is not None:
            figures[f"{label}_shares"] = _shares(study, label)
    return {name: png(figure) for name, figure in figures.items()}


def _pca(study: ClusterStudy, points: pd.DataFrame) -> Figure:
    figure = Figure((13, 10), layout="constrained")
    variance, *planes = figure.subplots(2, 2).flat
    shares = study.variance_shares
    variance.plot(np.arange(len(shares)) + 1, shares.cumsum())
    variance.axvline(study.components, color="grey", linestyle=":")
    title = f"{study.components} components hold {study.variance:.0%} of the variance"
    variance.set(title=title, xlabel="components", ylabel="share of the variance")
    for axes, column in zip(planes, ("language", *METHODS), strict=True):
        _scatter(axes, points, column)
        axes.set(title=f"By {METHODS.get(column, column)}")
        axes.set(xlabel=f"PC 1 ({shares[0]:.1%})", ylabel=f"PC 2 ({shares[1]:.1%})")
    return figure


def _scatter(axes: Axes, points: pd.DataFrame, column: str) -> None:
    names = sorted(points[column].value_counts().index[: len(COLOURS)])
    codes = pd.Index(names).get_indexer(points[column])
    colours = np.where(codes[:, None] >= 0, COLOURS[codes], [0.7, 0.7, 0.7, 1])
    axes.scatter(points["pc1"], points["pc2"], s=8, c=colours, alpha=0.7, linewidths=0)
    if names:
        marks = [axes.scatter([], [], color=colour) for colour in COLOURS[: len(names)]]
        axes.legend(marks, map(literal, names), loc="upper left", bbox_to_anchor=(1, 1))


def _elbow(study: ClusterStudy) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("inertia", "silhouette"), strict=True):
        axes.plot(study.elbow["clusters"], study.elbow[column], marker="o")
        axes.axvline(study.clusters, color="grey", linestyle=":")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="k-means clusters", ylabel=column)
    return figure


def _dendrogram(tree: Matrix, clusters: int) -> Figure:
    figure = Figure((12, 5), layout="constrained")
    axes = figure.subplots()
    cut = tree[-min(clusters - 1, len(tree)), 2]
    # Copies of a segment, such as silence, make one leaf: SciPy would recurse once for each.
    leaves = 1 + max(int(np.sum(tree[:, 2] > _LEAST_HEIGHT * tree[-1, 2])), 1)
    dendrogram(tree, leaves, "lastp", cut, ax=axes, no_labels=True, above_threshold_color="grey")
    axes.set(title=f"Ward linkage of {len(tree) + 1:,} segments", ylabel="distance")
    return figure


def _shares(study: ClusterStudy, label: str) -> Figure:
    figure = Figure((12, 8), layout="constrained")
    for axes, (method, result) in zip(figure.subplots(2), study.methods.items(), strict=True):
        shares = result.shares(label)
        names = sorted(shares.groupby(label)["segments"].sum().nlargest(_MOST_COLUMNS).index)
        shown = shares[shares[label].isin(names)]
        grid = np.zeros((len(result.sizes), len(names)))
        grid[shown["cluster"], pd.Index(names).get_indexer(shown[label])] = shown["share"]
        image = axes.imshow(grid, aspect="auto", cmap="Blues", vmin=0)
        figure.colorbar(image, label="share of the cluster")
        axes.set_xticks(range(len(names)), map(literal, names), rotation=45, ha="right")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        title = f"{METHODS[method]}: {label} purity {result.purity(label):.1%}"
        axes.set(title=title, ylabel="cluster")
    return figure
