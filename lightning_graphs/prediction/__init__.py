"""From a trained model's output to a table with a row for each node."""
