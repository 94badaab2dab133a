"""Which run a command continues, and what may differ between a run and its continuation."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from glcmnet.console import UserError, note
from glcmnet.runs.config.loading import CONFIG_FILE, flatten, make_config, merged, read_settings
from glcmnet.runs.config.reading import Settings
from glcmnet.runs.config.schema import Config, names_code
from glcmnet.runs.folder import RunFolder

if TYPE_CHECKING:
    from glcmnet.data.split import Split

_PLACES = {"out", "data.root", "data.images", "data.masks", "data.split", "data.cache", "model.weights", "model.init"}
_MACHINERY = {"format_version", "train.workers", "train.logger", "train.logger_arguments"}
_LENGTHS = {"train.epochs", "train.steps"}


def compose_config(file: Path | None, overrides: Settings, resume: bool = False, overwrite: bool = False) -> Config:
    """Return the config of a file and its overrides. When resuming, the run's own config lies under both."""
    given, source = merged(read_settings(file) if file else {}, overrides), file or "the config"
    config = make_config(given, source=source)
    if file and file.name == CONFIG_FILE and RunFolder(file.parent).started and "out" not in overrides:
        if resume:  # the run may have been copied or moved since it wrote its place
            config.out = file.parent
        elif overwrite and RunFolder.of(config).path.resolve() != file.parent.resolve():
            raise UserError(f"{file} lies in one run and names another, {config.out}: say which to replace with --out")
    if not resume or not (folder := RunFolder.of(config)).started or not folder.config_file.exists():
        return config
    stored = folder.settings()
    for name in ("model.architecture", "train.logger"):  # only the user may name code to import
        if name not in given and stored.get(name) and (name == "train.logger" or names_code(stored[name])):
            raise UserError(f"{folder.path} names the code {stored[name]!r}: to import it, give --{name} again")
    return make_config(stored, given, {"out": folder.path}, source=source)


def outcome_settings(config: Config) -> dict[str, Any]:
    """Return the settings that decide a run's result."""
    settings = flatten(config.model_dump(mode="json"))
    settings = {name: value for name, value in settings.items() if name not in _PLACES | _MACHINERY}
    return settings | {"data.classes": list((config.data.classes or {}).items())}  # their order numbers the logits


def changed_settings(folder: RunFolder, config: Config) -> dict[str, str]:
    old, new = outcome_settings(folder.config()), outcome_settings(config)
    return {name: f"{name} was {old[name]}, not {new[name]}" for name in old if old[name] != new[name]}


def check_same_run(folder: RunFolder, config: Config, split: "Split") -> None:
    """Refuse to continue with other settings or data. Only the length may change."""
    changes, free = changed_settings(folder, config), {"data.bands"} | _LENGTHS  # bands show in the digests
    if changed := [change for name, change in changes.items() if name not in free]:
        raise UserError(f"cannot resume {folder.path}: {'; '.join(changed)}. Restore that, or choose another --out")
    if changes.keys() & _LENGTHS and config.train.schedule != "constant":
        note("the learning rate now follows the curve of the new length, so a fresh run of that length will differ")
    stored = folder.split()
    for name, examples in split.items():
        for example in examples:
            # Format 1 drew the shapes of label files in another order, so only their images can be compared.
            is_drawn = stored["format_version"] == 1 and example.files.mask and example.files.mask.suffix == ".json"
            if (
                not stored[name]
                .get(example.name, "")
                .startswith(example.image_key if is_drawn else example.fingerprint)
            ):
                raise UserError(
                    f"cannot resume {folder.path}: its data has changed, at {example.name}. "
                    "Restore it, or choose another --out"
                )
