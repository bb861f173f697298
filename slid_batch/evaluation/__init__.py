"""Scores of predictions against known answers, and the arithmetic and plots of clustering."""
