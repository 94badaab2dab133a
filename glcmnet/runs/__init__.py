"""The config, the run folder, and putting a run together from the parts below."""
