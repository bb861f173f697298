"""The one place that runs stages on Dask and writes tables."""
