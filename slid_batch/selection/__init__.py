"""Choosing columns by search. Plain arrays in, a mask out: nothing here knows of speech."""
