"""The papers' tables: what they print, how each cell is measured, and the two side by side."""
