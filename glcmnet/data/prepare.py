"""From a config to checked and split data."""

from dataclasses import dataclass, field
from pathlib import Path

from glcmnet.arrays import Array
from glcmnet.config.schema import Config, Data
from glcmnet.console import UserError
from glcmnet.data import randen
from glcmnet.data.classes import ClassMap
from glcmnet.data.levels import flatness_note, level_shares
from glcmnet.data.pictures import Picture
from glcmnet.data.split import Split, leaks, make_split
from glcmnet.data.store import cache_folder
from glcmnet.data.survey import Survey, survey
from glcmnet.layer.module import GLCM


@dataclass
class Prepared:
    config: Config
    """With its classes filled in."""
    survey: Survey
    split: Split = field(default_factory=dict)
    level_shares: Array | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def has_validation(self) -> bool:
        return bool(self.split["val"] or (self.split["train"][0].is_texture and self.config.data.val_fraction))

    @property
    def class_map(self) -> ClassMap:
        return ClassMap(self.survey.classes, self.config.data.ignore)


def data_folder(data: Data) -> Path:
    root = data.existing_root()
    return root if root.is_dir() else randen.unpack(root, data.case, cache_folder(data))


def read_data(data: Data) -> Survey:
    found = survey(data_folder(data), data)
    found.problems += leaks(found.items)
    return found


def prepare(config: Config, found: Survey | None = None) -> Prepared:
    """Split the data, read now or ``found`` before. Whatever is wrong with it is left in ``survey.problems``."""
    found = found or read_data(config.data)
    data = config.data.model_copy(update={"classes": found.classes, "root": config.data.existing_root().resolve()})
    prepared = Prepared(config.model_copy(update={"data": data}), found)
    if found.problems:
        return prepared
    try:
        prepared.split = make_split(found.items, data, config.seed)
        layer = GLCM(**config.glcm.keywords(found.channels)[0])
    except ValueError as error:
        found.problems.append(str(error))
        return prepared

    samples = [item.sample for item in prepared.split["train"]]
    pictures = [Picture.of(sample, data, found.channels, found.root)[:] for sample in samples]
    prepared.level_shares = level_shares(layer, pictures)
    if advice := flatness_note(prepared.level_shares, samples, "data.value_range"):
        prepared.notes.append(advice)
    shares = found.class_shares(prepared.class_map, prepared.split["train"])
    if not shares.any():
        raise UserError("every pixel of the training masks is ignored: shorten data.ignore")
    if absent := [name for name, share in zip(found.classes, shares, strict=True) if not share]:
        prepared.notes.append(f"no training image shows {', '.join(absent)}")
    if config.data.classes is None and len(found.classes) > 2 and [255] in found.classes.values():
        prepared.notes.append(
            "mask value 255 is taken as a class; if it marks unlabelled pixels, add it to data.ignore"
        )
    return prepared
