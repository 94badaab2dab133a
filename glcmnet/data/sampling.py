"""The samples that a data set gives for training and scoring."""

from collections.abc import Sequence

from glcmnet.data.cache import ArrayCache, cache_folder
from glcmnet.data.dataset import LabelledSet
from glcmnet.data.mosaics import TextureSamples
from glcmnet.data.options import NO_AUGMENTATION, Augmentation
from glcmnet.data.samples import Crops, Samples, WholeImages
from glcmnet.layer.module import GLCM
from glcmnet.layer.user_features import fingerprint
from glcmnet.models.bank import reach
from glcmnet.models.texture import TextureMaps


def make_cache(dataset: LabelledSet, stored: Sequence[GLCM] = ()) -> ArrayCache:
    """Return the data set's cache, which also holds the maps of the ``stored`` layers."""
    options, maps = dataset.options, TextureMaps(stored, dataset.channels) if stored else None
    settings = [
        (own.options, [fingerprint(name, own.options.levels) for name in own.options.features]) for own in stored
    ]
    return ArrayCache(cache_folder(options.cache), dataset.reader, options.resize, maps, repr(settings))


def make_samples(
    dataset: LabelledSet,
    cache: ArrayCache,
    augment: Augmentation,
    seed: int,
    in_model: Sequence[GLCM] = (),
    step: int = 1,
) -> tuple[Samples, Samples]:
    """Return the training and validation samples for these layers. Crops start at multiples of ``step``."""
    options, train, augment = dataset.options, dataset.split["train"], augment if augment.enabled else NO_AUGMENTATION
    if not dataset.is_textures:
        # Stored maps see past a crop's edge, so in-model maps get that context too.
        halo = reach(in_model)
        on_labels, mixed = options.crops == "on_labels", options.boundary_share
        crops = Crops(train, cache, options.crop, augment, seed, on_labels, mixed, halo, step, dataset.is_sparse)
        return crops, WholeImages(dataset.split["val"], cache)
    held, patch_pairs = options.val_fraction, options.sampling == "patch_pairs"
    training = TextureSamples(train, cache, options.crop, augment, seed, held, patch_pairs=patch_pairs)
    if not held:
        return training, WholeImages([], cache)
    return training, TextureSamples(
        train, cache, options.crop, NO_AUGMENTATION, options.split_seed, held, validating=True
    )
