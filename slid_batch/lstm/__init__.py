"""An LSTM on arrays of sequences, and the search for its settings. It knows nothing of Dask."""
