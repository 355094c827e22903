"""Summaries, contact sheets and exports of a dataset."""
