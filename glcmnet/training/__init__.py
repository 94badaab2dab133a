"""Training under a stock Lightning ``Trainer``."""
