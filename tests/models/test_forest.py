import numpy as np
import pytest
import torch
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from glcmnet.inference.tiles import logits_in_tiles, tiling_for
from glcmnet.models.bank import build_bank
from glcmnet.models.baselines import BASELINES, build_baseline, filters, fit_baseline, pixels
from glcmnet.models.baselines.trees import Trees
from glcmnet.models.texture import TextureMaps


def forest(classes=2, maps=True, stride=1, **arguments):
    options = {"mode": "hard", "features": ["contrast", "mean"], "stride": stride}
    texture = TextureMaps(build_bank(options, [7], [1, 2]), 1) if maps else None
    return build_baseline("forest", classes, 1, texture, arguments={"trees": 20} | arguments)


def scene(height=90, width=160):
    """Stripes that run down on the left and across on the right, equally bright, with a dab on each side."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    truth = (x >= width // 2).long()
    picture = 0.3 + 0.3 * (torch.where(truth == 0, x, y) % 2) + 0.1 * torch.rand(height, width)
    labels = np.full((height, width), 255, np.uint8)
    labels[30:45, 20:35], labels[50:65, -35:-20] = 0, 1
    return picture[None], labels, truth


def fitted(picture, labels, seed=0, **options):
    model = forest(**options)
    fit_baseline(model, [(picture, labels)], seed)
    return model


class Lazy:
    def __init__(self, picture):
        self.picture, self.pixels_read = picture, 0

    def __getitem__(self, region):
        self.pixels_read += self.picture[0][region].numel()
        return self.picture[:, *region]


def test_two_dabs_label_a_scene_that_only_texture_tells_apart():
    picture, labels, truth = scene()
    model = fitted(picture, labels)
    logits = model(picture[None])
    assert (logits[0].argmax(0) == truth).float().mean() > 0.93
    torch.testing.assert_close(logits.exp().sum(1), torch.ones(1, *truth.shape))
    assert sum(model.importances().values()) == pytest.approx(1)
    assert model.importances()["w7/d1/contrast"] > model.importances()["sigma1/brightness"]
    assert not any("contrast" in name for name in fitted(picture, labels, maps=False).importances())
    assert model(picture[None][:0]).shape == (0, 2, *truth.shape)


def test_a_doubtful_pixel_follows_its_surroundings_and_a_sure_one_does_not(monkeypatch):
    votes = torch.full((60, 60), 0.1)
    votes[10, 10], votes[40, 40] = 0.7, 0.97
    monkeypatch.setattr(Trees, "forward", lambda *_: torch.stack([1 - votes, votes]).flatten(1))
    for context, wanted in [(0, [[10, 10], [40, 40]]), (96, [[40, 40]])]:
        labels = forest(maps=False, smoothing=0, context=context)(torch.rand(1, 1, 60, 60))[0].argmax(0)
        assert labels.nonzero().tolist() == wanted


def test_surroundings_count_for_broad_classes_and_do_not_erase_thin_ones():
    assert fitted(*scene()[:2]).context == 96
    cracks = np.zeros((90, 160), np.uint8)
    cracks[:, [40, 41, 120, 121]] = 1
    picture = 0.5 + 0.4 * torch.rand(1, 90, 160) - 0.4 * torch.from_numpy(cracks)
    labels = np.where(np.arange(90)[:, None] < 45, cracks, 255)
    found = [fitted(picture, labels, context=context)(picture[None])[0].argmax(0)[50:, 40] for context in (None, 96)]
    assert found[0].float().mean() > 0.8 > 0.2 > found[1].float().mean()


def test_the_trees_vote_as_scikit_learns_do_also_without_one_of_the_classes():
    random = np.random.default_rng(0)
    table = (1 + random.integers(0, 9, (700, 5)) * 2.0**-22).astype(np.float32)  # thresholds between close floats
    table[:, 3:] = random.random((700, 2))
    oracle = RandomForestClassifier(7, min_samples_leaf=2, random_state=0).fit(
        table[:300], random.choice([0, 2, 3], 300)
    )
    trees = Trees(4, 5)
    trees.take(oracle)
    votes = trees(torch.from_numpy(table).T).T.numpy()
    np.testing.assert_allclose(votes[:, [0, 2, 3]], oracle.predict_proba(table), atol=1e-6)
    assert not votes[:, 1].any()


def test_the_filters_are_scikit_images_away_from_the_edge():
    picture = np.random.default_rng(0).random((150, 150), np.float32)
    responses = filters.filter_responses(picture[None], np.ones((150, 150), bool))
    ours = dict(zip(filters.filter_names(1), responses, strict=True))
    theirs = multiscale_basic_features(picture, sigma_min=8, sigma_max=8, num_sigma=1).transpose(2, 0, 1)
    for kind, plane in zip(filters.KINDS, theirs, strict=True):  # their differences are wider, and scaled otherwise
        assert np.corrcoef(ours[f"sigma8/{kind}"][40:-40, 40:-40].ravel(), plane[40:-40, 40:-40].ravel())[0, 1] > 0.9


def test_missing_pixels_count_as_the_space_around_an_image_does():
    picture, labels, _ = scene()
    model, framed = fitted(picture, labels), torch.nn.functional.pad(picture, (9, 0, 70, 3), value=torch.nan)
    logits = model(framed[None])
    assert logits.isfinite().all()
    torch.testing.assert_close(logits[..., 70:-3, 9:], model(picture[None]))


def test_labels_on_missing_pixels_are_not_learned():
    picture, labels, _ = scene()
    picture[:, labels == 1] = torch.nan
    with pytest.raises(ValueError, match="fewer than two classes"):
        fitted(picture, labels)


@pytest.mark.parametrize("stride", [1, 3])
def test_tiles_equal_the_whole_scene(stride):
    picture, labels, _ = scene(70, 800)
    model = fitted(picture, labels, stride=stride, context=96)
    tiling = tiling_for(model)._replace(side=150)
    blocks = [block for *_, block in logits_in_tiles(lambda *region: picture[:, *region], labels.shape, model, tiling)]
    assert len(blocks) == 4
    torch.testing.assert_close(torch.cat(blocks, 2), model(picture[None])[0])


@pytest.mark.parametrize("stride", [1, 3])
def test_it_reads_only_around_the_labels_and_fits_on_the_whole_scenes_features(monkeypatch, stride):
    picture, labels, _ = scene(130, 900)
    tables, fit = [], ExtraTreesClassifier.fit
    monkeypatch.setattr(ExtraTreesClassifier, "fit", lambda self, *data: tables.append(data) or fit(self, *data))
    lazy = Lazy(picture)
    model = fitted(lazy, labels, stride=stride)
    assert lazy.pixels_read < picture.numel() / 4
    whole = model.features(picture).numpy()
    np.testing.assert_allclose(tables[0][0], np.concatenate([whole[:, labels == k].T for k in (0, 1)]), atol=1e-6)


def test_full_masks_are_capped_by_a_seeded_draw_that_keeps_a_rare_class():
    masks = [np.zeros((400, 400), np.uint8) for _ in range(300)]
    masks[250][:4, :5] = 1

    def draw(seed):
        found = list(pixels.draw_pixels(masks, 2, 5000, 49, np.random.default_rng(seed)))
        return [number for number, *_ in found], np.concatenate([masks[n][rows, columns] for n, rows, columns in found])

    images, labels = draw(0)
    assert 4500 < len(labels) < 5500
    assert labels.sum() >= 2
    assert 20 < len(images) < 150
    assert images == draw(0)[0] != draw(1)[0]


def test_a_saved_forest_loads_into_an_unfitted_one(tmp_path):
    picture, labels, _ = scene()
    model, empty = fitted(picture, labels), forest()
    with pytest.raises(ValueError, match="fit it first"):
        empty(picture[None])
    torch.save(model.state_dict(), tmp_path / "forest.pt")
    empty.load_state_dict(torch.load(tmp_path / "forest.pt", weights_only=True))
    assert torch.equal(empty(picture[None]), model(picture[None]))
    assert empty.importances() == model.importances() == fitted(picture, labels).importances()
    assert model.importances() != fitted(picture, labels, seed=1).importances()


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("roots", 0, 10**6),
        ("roots", 0, -1),
        ("nodes", (0, 0), 999),  # a feature
        ("nodes", (0, 0), -2),
        ("nodes", (0, 1), 0),  # its own child, so the walk would not end
        ("nodes", (0, 2), 10**6),
        ("nodes", (-1, 1), 10**6),  # a leaf's row
        ("shares", (0, 0), torch.nan),
        ("thresholds", None, None),
        ("shares", None, None),
    ],
)
def test_damaged_trees_are_refused(name, place, value):
    trees = Trees(2, 1)
    trees.take(RandomForestClassifier(1, bootstrap=False).fit([[0], [1]], [0, 1]))
    state = trees.state_dict()
    if place is None:
        state[name] = state[name][:-1]
    else:
        state[name][place] = value
    with pytest.raises(RuntimeError, match="damaged"):
        Trees(2, 1).load_state_dict(state)


def test_mistakes_name_their_fix():
    with pytest.raises(ValueError, match="trees must be a number from 1"):
        forest(trees=0)
    with pytest.raises(ValueError, match="tress"):
        forest(tress=3)
    with pytest.raises(ValueError, match="learn_bins"):
        build_baseline("forest", 2, 1, TextureMaps(build_bank({"learn_bins": True}, [7]), 1))
    assert not BASELINES["patchnet"].fitted
    with pytest.raises(ValueError, match="gradient descent"):
        fit_baseline(build_baseline("patchnet", 2, 1, None), [])
