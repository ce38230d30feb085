"""The LightningModule, its callbacks, and one run from config to result."""
