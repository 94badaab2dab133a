"""From a config to a run's data, and to the settings that the data decides."""

from dataclasses import dataclass
from typing import Any

from glcmnet.arrays import Array
from glcmnet.console import UserError, console, note, note_skipped
from glcmnet.data.dataset import LabelledSet, load_dataset
from glcmnet.data.inventory import Inventory, take_inventory
from glcmnet.data.levels import flatness_note, level_shares
from glcmnet.data.ranges import spelt_range
from glcmnet.data.split import saved_names
from glcmnet.data.tailoring import unit_samples
from glcmnet.runs.budget import describe_plan, fill_plan
from glcmnet.runs.building import build_layers
from glcmnet.runs.checkpoints import load_checkpoint
from glcmnet.runs.config.schema import Config
from glcmnet.runs.folder import RunFolder


@dataclass
class RunPlan:
    config: Config
    """With all that the data decides filled in."""
    dataset: LabelledSet
    level_shares: Array
    """The share of the training pixels in each grey level."""
    notes: list[str]

    def announce(self) -> None:
        """Print how the data is split, read and trained on, what is skipped, and any advice."""
        data, sizes = self.config.data, ", ".join(f"{name} {len(part)}" for name, part in self.dataset.split.items())
        lines = [f"Split: {self.dataset.how_split}. Images: {sizes}."]
        if data.ignore:
            lines.append(f"Mask values without a label: {', '.join(map(str, data.ignore))}.")
        if isinstance(data.value_range, tuple):
            lines.append(f"Pixel values from {spelt_range(data.value_range)} become 0 to 1.")
        if not self.config.is_fitted:
            lines += describe_plan(self.config, self.dataset)
        console.print("\n".join(lines))
        note_skipped(self.dataset.skipped)
        for advice in self.notes:
            note(advice)


def plan_run(config: Config, resumed: RunFolder | None = None, inventory: Inventory | None = None) -> RunPlan:
    """Check and split the data. A ``resumed`` run keeps its split, and what its data decided."""
    config = config.model_copy(deep=True)
    data = config.data
    if resumed:
        dataset = _resumed_data(config, resumed)
    else:
        inventory = inventory or take_inventory(data)
        depths = {found.depth for found in inventory.inspections.values()}
        if config.model.architecture == "forest" and depths != {"8-bit"}:
            data.value_range = data.value_range or "auto"
        seen = RunFolder(config.model.init).trained_images() if config.model.init else None
        dataset = load_dataset(data, config.seed, inventory=inventory, seen=seen)
    config.data = dataset.options
    if not config.is_fitted:
        fill_plan(config, dataset)
    if not (resumed or config.model.init or config.glcm.planes or dataset.is_colour) and dataset.channels == 3:
        config.glcm.planes = "each"  # three bands are not red, green and blue unless the files say so

    samples: Any = [sample for sample in dataset.training_samples() if len(sample)]
    shares = level_shares(build_layers(config.glcm, dataset.channels)[0], unit_samples(dataset))
    notes = [*dataset.notes, *config.glcm.notes(), flatness_note(shares, samples, "data.value_range")]
    return RunPlan(config, dataset, shares, list(filter(None, notes)))


def _resumed_data(config: Config, folder: RunFolder) -> LabelledSet:
    """Return a run's data, after giving the config what that data decided, wherever the config leaves it open."""
    data, saved = config.data, folder.config()
    config.glcm.planes = config.glcm.planes or saved.glcm.planes
    data.classes, data.bands = data.classes or saved.data.classes, data.bands or saved.data.bands
    data.ignore = saved.data.ignore if set(data.ignore) <= set(saved.data.ignore) else data.ignore
    data.value_range = saved.data.value_range if data.value_range in (None, "auto") else data.value_range
    try:
        inventory: Inventory | None = take_inventory(data, saved_names(split := folder.split()))
        if split["format_version"] == 1 and not data.bands and folder.best.exists():
            channels = load_checkpoint(folder.best)["channels"]
            if (
                inventory and inventory.channels == channels + 1
            ):  # it dropped a last band that was wrongly flagged as alpha
                data.bands, inventory = list(range(channels)), None
        return load_dataset(data, config.seed, split, inventory)
    except UserError as error:
        raise UserError(f"cannot resume {folder.path}: {error}") from None
