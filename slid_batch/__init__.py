"""Who speaks which language, and when: batch jobs for speech corpora on Dask."""

__version__ = "0.1.0"
