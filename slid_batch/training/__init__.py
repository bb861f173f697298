"""Learning from stored features on a Dask cluster: classifiers, and the clustering study.

- Rows: `feature_files`, `recordings` and `sampling` say what is stored, and read samples of it.
- Splits: `groups` and `dataset` say who is who; `splits` and `folds` keep each group on one side.
- Training: `trainer` runs it all. `experiment` holds the rows that the models share, `classical`
  and `lstm_*` fit them, and `examiner` calibrates, scores and saves each. `streaming` shuffles
  the rows that do not fit in memory.
- Models on disk: `card`, `versions` and `model_folder`.
- Retraining: `contest` trains a candidate and compares it, and `promotion` puts it in use.
- Clustering: `cluster_*`.
"""
