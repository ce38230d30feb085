"""Explanations of a trained model, and the figures and pages that show them."""
