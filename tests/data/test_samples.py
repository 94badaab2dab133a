import numpy as np
import pytest
import torch
from toys import blob, config, save, write_blobs, write_textures

from glcmnet import GLCM
from glcmnet.runs.config.schema import Augment
from glcmnet.data.augment import NO_AUGMENTATION, Crop, Planes
from glcmnet.data.classes import IGNORED
from glcmnet.data.mosaics import PatchPairs, mosaic
from glcmnet.data.prepare import prepare
from glcmnet.training.datamodule import SegmentationData

STRONG = Augment(perspective=0.7, affine=0.7, quarter_turns=True)


def data(root, settings=None):
    return SegmentationData(prepare(config(root, settings=settings)))


@pytest.mark.parametrize("shape", [(60, 70), (20, 45)])
def test_a_crop_moves_image_and_labels_together(shape):
    places = Planes(np.indices(shape).astype(np.float32))
    for seed in range(30):
        crop = Crop.draw(shape, 32, STRONG, np.random.default_rng(seed))
        labels, image = crop.cut(places, -9, mode="nearest"), crop.cut(places, -9, halo=3)[:, 3:-3, 3:-3]
        assert (labels >= 0).any()
        assert (labels - image).abs().max() < 0.7


def test_sources_get_the_same_samples_and_stored_maps_are_warped(blobs):
    plain, stored, inside = (
        data(blobs, {"glcm.source": s}).training_samples for s in ("none", "precomputed", "in_model")
    )
    for number in range(12):
        image, labels = plain[number]
        assert stored[number][0].shape == (9, 32, 32)
        for other, other_labels in [
            (stored[number][0][:3], stored[number][1]),
            (inside[number][0][:, 3:-3, 3:-3], inside[number][1]),
        ]:
            torch.testing.assert_close(other, image, equal_nan=True, rtol=0, atol=1e-4)
            assert torch.equal(other_labels, labels)
        assert torch.equal(image[0].isnan(), labels == IGNORED)


def test_an_epoch_shows_each_image_once(blobs):
    samples = data(blobs, {"augment.enabled": False, "data.crop": 48}).training_samples
    epochs = [[samples[epoch * len(samples) + k][0].nansum().item() for k in range(len(samples))] for epoch in (0, 1)]
    assert len(set(epochs[0])) == len(samples)
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1])


def test_stored_maps_follow_the_image_and_every_option(tmp_path):
    root = write_blobs(tmp_path)

    def check(**options):
        module = data(root, {"glcm.source": "precomputed"} | {f"glcm.{name}": value for name, value in options.items()})
        item = module.split["train"][0]
        wanted = GLCM(mode="hard", **options)(module.store.picture(item)[:][None])[0]
        np.testing.assert_array_equal(module.store.maps(item), wanted)
        return module, item

    for options in [
        {"levels": 8},
        {"window": 5},
        {"offsets": [(1, 0)]},
        {"symmetric": False},
        {"value_range": (0, 0.5)},
        {},
    ]:
        module, item = check(**options)
    module.store.path("maps", item).write_bytes(b"")
    check()
    save(item.pair.image, blob(99)[0])
    module, item = check()
    np.testing.assert_array_equal(module.store.picture(item).pixels, blob(99)[0])
    assert isinstance(module.store.maps(item), np.memmap)


def test_mosaic_labels_match_their_textures():
    textures = [Planes(np.full((1, 20, 50), k / 10)) for k in range(7)]
    seen = set()
    for seed in range(20):
        image, labels = mosaic(textures, 32, STRONG, np.random.default_rng(seed))
        torch.testing.assert_close(image[0], labels / 10)
        seen |= set(labels.unique().tolist())
    assert len(seen) == 7


def test_validation_mosaics_come_from_rows_that_training_never_sees(tmp_path):
    root = write_textures(tmp_path)
    for k, path in enumerate(sorted(root.glob("textures/*"))):
        save(path, np.repeat(np.uint8([k] * 60 + [250 + k] * 20)[:, None], 50, axis=1))
    module = data(root, {"data.val_fraction": 0.25})
    assert max(module.training_samples[n][0].max() for n in range(30)) < 0.02
    assert min(module.validation_samples[n][0].min() for n in range(30)) > 0.97


@pytest.mark.parametrize(("classes", "count"), [(5, 2940), (16, 35280)])
def test_patch_pairs_are_the_papers(classes, count):
    places = np.indices((256, 256))
    patches = PatchPairs([Planes(np.concatenate([places, np.full((1, 256, 256), k)])) for k in range(classes)])
    assert len(patches) == count
    (across, _), (down, _), (diagonal, labels) = (patches[3 * 8 + kind] for kind in range(3))
    assert across[1, 0].tolist() == down[0, :, 0].tolist() == [*range(32, 48)] * 2
    assert across[2, 0].tolist() == down[2, :, 0].tolist() == [0] * 16 + [1] * 16
    assert torch.equal(labels, torch.ones(32, 32).triu().long())
    assert torch.equal(diagonal[2], labels.float())


def test_without_augmentation_a_crop_is_a_plain_slice():
    array = np.random.default_rng(0).random((2, 50, 60), np.float32)
    crop = Crop.draw((50, 60), 16, NO_AUGMENTATION, np.random.default_rng(1), step=4)
    assert crop.top % 4 == crop.left % 4 == 0
    np.testing.assert_array_equal(
        crop.cut(Planes(array), 0), array[:, crop.top : crop.top + 16, crop.left : crop.left + 16]
    )


def test_a_texture_smaller_than_its_mosaic_keeps_its_direction():
    ramp = Planes(np.linspace(0, 1, 8, dtype=np.float32)[None, :, None].repeat(8, 2))
    cut = Crop.draw(ramp.shape, 32, NO_AUGMENTATION, np.random.default_rng(0)).cut(ramp, fill=None)
    assert (cut.diff(dim=1) > 0).float().mean() > 0.85
