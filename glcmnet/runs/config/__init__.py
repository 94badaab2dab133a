"""The typed configuration, and reading it from YAML and flags. Nothing here imports torch."""
