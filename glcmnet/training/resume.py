"""What may differ between a run and its continuation."""

from typing import Any

from glcmnet.config.loading import flatten
from glcmnet.config.schema import Config
from glcmnet.console import UserError
from glcmnet.data.split import Split
from glcmnet.io.files import read_json
from glcmnet.runs.folder import RunFolder

_PLACES = {"out", "data.root", "data.cache", "model.weights", "train.workers", "train.logger", "train.logger_arguments"}
_LENGTHS = {"train.epochs", "train.steps"}


def describe_split(split: Split) -> dict[str, dict[str, str]]:
    return {name: {item.pair.name: item.fingerprint for item in items} for name, items in split.items()}


def outcome_settings(config: Config) -> dict[str, Any]:
    """Return the settings that decide a run's result."""
    settings = {name: value for name, value in flatten(config.model_dump(mode="json")).items() if name not in _PLACES}
    return settings | {"data.classes": list((config.data.classes or {}).items())}  # their order numbers the logits


def check_same_run(folder: RunFolder, config: Config, split: Split) -> None:
    """Refuse to continue with other settings or data. Only a constant learning rate lets a run grow."""
    old, new = outcome_settings(folder.config()), outcome_settings(config)
    free = _LENGTHS if config.train.schedule == "constant" else set()
    if changed := [
        f"{name} was {old[name]}, not {new[name]}" for name in old if old[name] != new[name] and name not in free
    ]:
        raise UserError(f"cannot resume {folder.path}: {'; '.join(changed)}. Restore that, or choose another --out")
    stored, current = read_json(folder.split_file), describe_split(split)
    for name, items in current.items():
        if differing := items.items() ^ stored[name].items():
            raise UserError(
                f"cannot resume {folder.path}: its data has changed, at {min(differing)[0]}. "
                "Restore it, or choose another --out"
            )
