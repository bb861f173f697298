"""Language classifiers: honest splits, tuning on a Dask cluster, and model folders."""
