"""Train, tune and understand graph neural networks for node classification."""

import os

__version__ = "0.1.0"

# MLflow reads this when it is imported, so it is set before any of our modules can import it.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
