"""Whole jobs made of runs: seeds, comparisons, studies and the papers' tables."""
