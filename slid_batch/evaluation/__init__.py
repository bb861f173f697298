"""Scores of predictions against known answers."""
