"""How long and how fast a network trains where the config does not say, and a plain account of the result."""

import math

from glcmnet.data.dataset import LabelledSet
from glcmnet.data.tailoring import tailor
from glcmnet.runs.config.schema import Config
from glcmnet.settings import fill_unset

_STEP_PIXELS = 8 * 128**2
_FEWEST_STEPS, _MOST_STEPS = 400, 2000
_PASSES = 300
"""More passes over the labelled pixels would only learn them by heart."""
_LARGEST_BATCH = 32
_MOST_VALIDATIONS = 5
_MOSAIC_MODEL = {"decoder": "unet", "widths": [32, 32, 64, 128]}
_MOSAIC_STEPS = 3000


def fill_plan(config: Config, dataset: LabelledSet) -> None:
    """Fill in all that the user has left open. The hardware plays no part, so a config means the same anywhere."""
    train, data, crop_is_open = config.train, config.data, "crop" not in config.data.model_fields_set
    dataset.notes += tailor(dataset, config.augment)
    if dataset.is_textures:
        fill_unset(config.model, _MOSAIC_MODEL)
        fill_unset(train, {"loss": "ce", "encoder_share": 1.0})
    elif crop_is_open:
        fill_unset(train, {"batch_size": min(_STEP_PIXELS // data.crop**2, _LARGEST_BATCH)})
    if not (config.model.pretrained or config.model.init) or config.model.architecture != "glcmnet":
        fill_unset(train, {"encoder_share": 1.0})
    if train.epochs and not train.steps:  # a constant rate lets a run grow, as if it had been longer from the start
        fill_unset(train, {"schedule": "constant", "lr": 1e-3})
    if not (train.epochs or train.steps):
        enough = math.ceil(_PASSES / _passes(config, dataset, 100)) * 100
        train.steps = _MOSAIC_STEPS if dataset.is_textures else min(max(enough, _FEWEST_STEPS), _MOST_STEPS)
        # Validating may see a quarter as many pixels as training does.
        scored = sum(math.prod(data.resize or example.shape[:2]) for example in dataset.split["val"])
        rounds = train.steps * train.batch_size * data.crop**2 // (4 * max(scored, 1))
        train.validate_every = train.validate_every or math.ceil(train.steps / min(max(rounds, 1), _MOST_VALIDATIONS))


def _passes(config: Config, dataset: LabelledSet, steps: int) -> float:
    """Return how many times the crops of so many steps could cover the labelled pixels."""
    resize = config.data.resize
    labelled = sum(
        int(example.class_pixels.sum()) * (math.prod(resize) / math.prod(example.shape[:2]) if resize else 1)
        for example in dataset.split["train"]
    )
    return steps * config.train.batch_size * config.data.crop**2 / labelled


def describe_plan(config: Config, dataset: LabelledSet) -> list[str]:
    train, data, augment = config.train, config.data, config.augment
    length = f"{train.steps:,} steps" if train.steps else f"{train.epochs:,} epoch{'s' * (train.epochs != 1)}, in steps"
    samples = f"crops of {data.crop}×{data.crop}"
    if dataset.is_textures:
        samples = "pairs of patches" if data.sampling == "patch_pairs" else f"mosaics of {data.crop}×{data.crop}"
    course = "constant" if train.schedule == "constant" else "falling"
    lines = [
        f"Plan: {length} of {train.batch_size} {samples}, with the {train.loss} loss "
        f"and a {course} learning rate of {train.lr:g}."
    ]
    if data.crops == "on_labels" and not dataset.is_textures:
        lines.append("Crops are drawn around labelled pixels, equally often for each class.")
    if data.boundary_share and not dataset.is_textures:
        lines.append(f"{data.boundary_share:.0%} of the crops are drawn where two classes meet.")
    changes = {
        "flips": augment.flip,
        "quarter turns": augment.quarter_turns,
        "perspective": augment.perspective,
        "scale and angle": augment.affine,
        "light": augment.brightness or augment.contrast or augment.tint,
        "sharpness": augment.sharpness,
    }
    used = [name for name, amount in changes.items() if amount and augment.enabled]
    lines.append(f"Augmentation: {', '.join(used) or 'none'}.")
    if train.steps and not dataset.is_textures and (passes := _passes(config, dataset, train.steps)) < 3:
        lines.append(f"The crops cover the labels only {passes:.2g} times: a larger train.steps should score better.")
    return lines
