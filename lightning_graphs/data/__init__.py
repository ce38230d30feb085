"""Graphs with labels and splits: where they come from and how they reach the Trainer."""
