import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates, uniform_filter
from toys import blob, config, dataset, save, write_blobs, write_textures

from glcmnet import GLCM
from glcmnet.data.augment import draw_light, relight, render, stack_cuts
from glcmnet.data.classes import IGNORED
from glcmnet.data.crops import Crop
from glcmnet.data.mosaics import PatchPairs, mosaic
from glcmnet.data.options import NO_AUGMENTATION, Augmentation
from glcmnet.data.pictures import Picture
from glcmnet.data.sampling import make_cache, make_samples
from glcmnet.io.images import array_raster

STRONG = Augmentation(perspective=0.7, affine=0.7, quarter_turns=True, brightness=0, contrast=0, tint=0)


def samples_of(root, settings=None, stored=(), in_model=()):
    found = dataset(root, settings)
    return make_samples(found, make_cache(found, stored), config(root, settings=settings).augment, 0, in_model)


def batch_of(samples, numbers):
    batch = samples.finish(samples.collate([samples[number] for number in numbers]))
    return batch["image"], batch["mask"]


def picture(planes):
    return Picture.of_floats(torch.tensor(planes, dtype=torch.float32))


def cut_out(crop, planes, mode="bicubic", halo=0, endless=False):
    cut = crop.cut(array_raster(np.moveaxis(planes, 0, -1)), halo=halo, endless=endless)
    return render(stack_cuts([cut]), crop.size + 2 * halo, mode, -9)[0]


@pytest.mark.parametrize("shape", [(60, 70), (20, 45)])
def test_a_crop_moves_image_and_labels_together(shape):
    places = np.indices(shape).astype(np.float32)
    for seed in range(30):
        crop = Crop.draw(shape, 32, STRONG, np.random.default_rng(seed))
        labels, image = cut_out(crop, places, "nearest"), cut_out(crop, places, halo=3)[:, 3:-3, 3:-3]
        assert (labels >= 0).any()
        assert (labels - image).abs().max() < 0.7


def test_a_warp_flip_and_turn_follow_their_definition():
    plane = np.random.default_rng(0).random((90, 100), np.float32)
    for seed in range(12):
        crop = Crop.draw(plane.shape, 32, STRONG.model_copy(update={"perspective": 1}), np.random.default_rng(seed))
        y, x = np.indices((32, 32)) - 15.5
        x, y, depth = np.tensordot(crop.warp, [x, y, np.ones_like(x)], 1)
        wanted = map_coordinates(
            plane, [y / depth + crop.top + 15.5, x / depth + crop.left + 15.5], order=1, mode="reflect"
        )
        wanted = np.rot90(np.fliplr(wanted) if crop.flip else wanted, crop.turns)
        np.testing.assert_allclose(cut_out(crop, plane[None], "bilinear")[0], wanted, atol=1e-4)


def test_sources_get_the_same_samples_and_stored_maps_are_warped(blobs):
    layer = GLCM(mode="hard")
    blur = {"augment.sharpness": 0.5}
    plain, stored, inside = (samples_of(blobs, blur, *layers)[0] for layers in [(), ([layer],), ((), [layer])])
    (image, labels), with_maps, with_halo = (batch_of(own, range(12)) for own in (plain, stored, inside))
    for other, other_labels in [(with_maps[0][:, :3], with_maps[1]), (with_halo[0][..., 3:-3, 3:-3], with_halo[1])]:
        torch.testing.assert_close(other, image, equal_nan=True, rtol=0, atol=1e-4)
        assert torch.equal(other_labels, labels)
    assert torch.equal(image[:, 0].isnan(), labels == IGNORED)

    # Let the "maps" be the image itself, in a form that any interpolation keeps: they must then land where it does.
    root = write_blobs(blobs.parent / "ramps", range(3))
    for number in range(3):
        save(root / f"images/{number}.png", np.uint8(np.dstack([*np.indices((40, 48)) * 5, np.full((40, 48), number)])))
    ramps = samples_of(root, {"augment": {"perspective": 0.5, "brightness": 0, "contrast": 0, "tint": 0}})[0]
    ramps.cache = replace(ramps.cache, compute_maps=torch.clone, map_settings="itself")
    both, labels = batch_of(ramps, range(12))
    assert any(ramps[number]["maps"].warp is not None for number in range(12))
    torch.testing.assert_close(both[:, 3:], both[:, :3].nan_to_num(0), rtol=0, atol=0.005)


def test_a_sample_is_sent_as_integers_and_is_the_same_in_any_batch(blobs):
    samples = samples_of(blobs, {"augment": {"affine": 0.5, "contrast": 0.3, "sharpness": 0.5, "tint": 0.1}})[0]
    sent = samples.collate([samples[number] for number in range(9)])
    assert {stack["region"].dtype for name in ("image", "mask") for stack in sent[name]} == {torch.uint8}
    together = batch_of(samples, range(9))
    for number in range(9):
        alone = batch_of(samples, [number])
        torch.testing.assert_close(
            [part[0] for part in alone], [part[number] for part in together], equal_nan=True, rtol=0, atol=1e-6
        )


def test_a_batch_is_finished_without_reading_from_its_device(blobs):
    samples = samples_of(blobs, {"augment": {"contrast": 0.3, "sharpness": 0.5, "tint": 0.1}})[0]
    sent = torch.utils._pytree.tree_map(
        lambda tensor: tensor.to("meta"), samples.collate([samples[n] for n in range(6)])
    )
    assert samples.finish(sent)["image"].shape == (6, 3, 32, 32)  # a meta tensor has no values to read


def test_light_follows_its_formulas():
    images = 0.4 + 0.2 * torch.rand(4, 3, 9, 9)
    lights = np.stack([draw_light(np.random.default_rng(seed), 3) for seed in range(4)])
    sharpness, contrast, brightness, tints = np.split(lights[..., None, None], [1, 2, 3], axis=1)
    plain, mean = images.numpy(), images.mean((1, 2, 3), keepdim=True).numpy()
    blurred = uniform_filter(plain, 3, axes=(2, 3))
    for option, wanted in {
        "brightness": plain + 0.2 * brightness,
        "contrast": mean + (plain - mean) * np.exp(0.2 * contrast),
        "tint": plain * np.exp(0.2 * tints),
        "sharpness": plain + 0.2 * sharpness * (blurred - plain),
    }.items():
        found = relight(images.clone(), torch.from_numpy(lights), NO_AUGMENTATION.model_copy(update={option: 0.2}))
        np.testing.assert_allclose(found[..., 1:-1, 1:-1], wanted[..., 1:-1, 1:-1], atol=1e-6)


@pytest.mark.parametrize("crops", ["on_labels", "anywhere"])
def test_boundary_share_is_the_share_of_crops_with_two_classes(tmp_path, crops):
    for number in range(3):
        save(tmp_path / f"images/{number}.png", blob(number, 40, 200)[0])
        save(tmp_path / f"masks/{number}.png", np.uint8(np.indices((40, 200))[1] > 100))

    def mixed(share):
        settings = {"data.crops": crops, "data.boundary_share": share, "augment.perspective": 0}
        labels = batch_of(samples_of(tmp_path, settings)[0], range(80))[1]
        return ((labels == 0).any((1, 2)) & (labels == 1).any((1, 2))).float().mean()

    assert [mixed(share) for share in (0, 0.5, 1)] == pytest.approx([0.18, 0.59, 0.98], abs=0.11)


def test_default_crops_find_a_rare_class_and_the_edges_and_an_epoch_has_one_for_each_image(tmp_path):
    rows, columns = np.indices((200, 200))
    for number in range(4):
        save(tmp_path / f"images/{number}.png", np.uint8(np.where(columns, 10 + rows // (number + 1), 255)))
        save(tmp_path / f"masks/{number}.png", np.uint8((rows // 4 == 20 + number) & (columns // 4 == 25)))
    samples = samples_of(tmp_path, {"data.crop": 32, "augment.enabled": False})[0]
    images, labels = batch_of(samples, range(400))
    assert len(samples) == len(samples.examples)
    assert labels.amax((1, 2)).float().mean() == pytest.approx(0.5, abs=0.08)
    assert (images.amax((1, 2, 3)) == 1).float().mean() > 0.02  # one in 169 crops from anywhere has the first column


def test_resized_labels_stay_labels_and_keep_their_place(tmp_path):
    mask = np.random.default_rng(0).integers(0, 2, (40, 48), np.uint8)
    for number in range(3):
        save(tmp_path / f"images/{number}.png", blob(number)[0])
        save(tmp_path / f"masks/{number}.png", mask)
    image, labels = samples_of(tmp_path, {"data.resize": [80, 16]})[1][0]
    assert image.shape == (3, 80, 16)
    np.testing.assert_array_equal(labels, mask.repeat(2, 0)[:, 1::3])


def test_sparse_labels_draw_the_crops_and_a_rare_class_is_seen_as_often(tmp_path):
    labels = np.zeros((300, 400), np.uint8)
    labels[:60, :60], labels[297:, 200:203] = 1, 2
    save(tmp_path / "images/a.png", blob(0, 300, 400)[0])
    save(tmp_path / "masks/a.png", labels)
    drawn = batch_of(
        samples_of(tmp_path, {"data": {"ignore": 0, "val_fraction": 0, "test_fraction": 0}, "augment.affine": 0})[0],
        range(60),
    )[1]
    holds = [(drawn == label).any(2).any(1) for label in (0, 1)]
    assert (holds[0] | holds[1]).all()
    assert 20 < holds[1].sum() < 40


def test_a_large_image_is_validated_in_pieces_that_count_each_label_once(blobs, monkeypatch):
    monkeypatch.setattr("glcmnet.data.samples._PIECE", 17)
    pieces = samples_of(blobs)[1]
    assert len(pieces) == 9 * len(pieces.examples)
    counts = sum(np.bincount(pieces[index][1].ravel(), minlength=256) for index in range(len(pieces)))
    assert counts[:2].tolist() == sum(example.class_pixels for example in pieces.examples).tolist()


def test_an_epoch_shows_each_image_once(blobs):
    samples = samples_of(blobs, {"augment.enabled": False, "data.crop": 48})[0]
    epochs = batch_of(samples, range(2 * len(samples)))[0].nansum((1, 2, 3)).view(2, -1).tolist()
    assert len(set(epochs[0])) == len(samples)
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1])


@pytest.mark.parametrize("textures", [False, True])
def test_workers_are_sent_no_pixels(tmp_path, textures):
    root = write_textures(tmp_path, side=300) if textures else write_blobs(tmp_path, range(3), height=300, width=300)
    for samples in samples_of(root):
        assert samples[0] and len(pickle.dumps(samples)) < 300 * 300 / 10


def test_stored_maps_follow_the_image_and_every_option(tmp_path):
    root = write_blobs(tmp_path)

    def check(**options):
        found, layer = dataset(root), GLCM(mode="hard", **options)
        cache, example = make_cache(found, [layer]), found.split["train"][0]
        np.testing.assert_array_equal(cache.maps(example), layer(cache.picture(example)[:][None])[0])
        return cache, example

    for options in [
        {"levels": 8},
        {"window": 5},
        {"offsets": [(1, 0)]},
        {"symmetric": False},
        {"value_range": (0, 0.5)},
        {},
    ]:
        cache, example = check(**options)
    cache.path("maps", example).write_bytes(b"")
    check()
    save(example.files.image, blob(99)[0])
    cache, example = check()
    np.testing.assert_array_equal(cache.picture(example).read(slice(None), slice(None))[0], blob(99)[0])
    assert isinstance(cache.maps(example), np.memmap)


def test_mosaic_labels_match_their_textures():
    textures = [picture(np.full((1, 20, 50), k / 10)) for k in range(7)]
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
    training, validation = samples_of(root, {"data.val_fraction": 0.25, "augment.brightness": 0})
    assert max(training[n][0].max() for n in range(30)) < 0.02
    assert min(validation[n][0].min() for n in range(30)) > 0.97


@pytest.mark.parametrize(("classes", "count"), [(5, 2940), (16, 35280)])
def test_patch_pairs_are_the_papers(classes, count):
    places = np.indices((256, 256))
    patches = PatchPairs([picture(np.concatenate([places, np.full((1, 256, 256), k)]) / 256) for k in range(classes)])
    assert len(patches) == count
    across, down, diagonal = (patches[3 * 8 + kind][0] * 256 for kind in range(3))
    assert across[1, 0].tolist() == down[0, :, 0].tolist() == [*range(32, 48)] * 2
    assert across[2, 0].tolist() == down[2, :, 0].tolist() == [0] * 16 + [1] * 16
    assert torch.equal(patches[3 * 8 + 2][1], torch.ones(32, 32).triu().long())
    assert torch.equal(diagonal[2], torch.ones(32, 32).triu())


def test_without_augmentation_a_crop_is_a_plain_slice():
    array = np.random.default_rng(0).random((2, 50, 60), np.float32)
    crop = Crop.draw((50, 60), 16, NO_AUGMENTATION, np.random.default_rng(1), step=4)
    assert crop.top % 4 == crop.left % 4 == 0
    np.testing.assert_array_equal(cut_out(crop, array), array[:, crop.top : crop.top + 16, crop.left : crop.left + 16])


def test_a_texture_smaller_than_its_mosaic_keeps_its_direction():
    ramp = np.linspace(0, 1, 8, dtype=np.float32)[None, :, None].repeat(8, 2)
    cut = cut_out(Crop.draw((8, 8), 32, NO_AUGMENTATION, np.random.default_rng(0)), ramp, endless=True)
    assert (cut.diff(dim=1) > 0).float().mean() > 0.85
