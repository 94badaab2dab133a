import copy

import pytest
import torch

from glcmnet import GLCM, GLCMNet
from glcmnet.models.baselines import build_baseline
from glcmnet.models.texture import TextureMaps
from glcmnet.models.transfer import start_from

IMAGE = torch.rand(2, 3, 24, 24, generator=torch.Generator().manual_seed(0))


def net(glcm=None, classes=3, **options):
    return GLCMNet(
        classes, glcm, **{"encoder": "test_resnet", "pretrained": False, "widths": (4, 4, 8)} | options
    ).eval()


def test_the_same_model_is_copied_whole():
    earlier, model = (net(GLCM(learn_bins=True), new_filters="random", stages=[1]) for _ in range(2))
    earlier.train()(IMAGE)
    assert start_from(model, earlier.state_dict(), same_classes=True) == []
    torch.testing.assert_close(model.state_dict(), earlier.state_dict())


@pytest.mark.parametrize("classes", [3, 5])
def test_other_classes_get_a_new_head_even_at_the_same_count(classes):
    earlier, model = net(deep_supervision=True), net(classes=classes, deep_supervision=True)
    fresh = copy.deepcopy(model.state_dict())
    (note,) = start_from(model, earlier.state_dict(), same_classes=False)
    assert "head is new" in note
    for key, value in model.state_dict().items():
        assert torch.equal(value, (fresh if "head" in key else earlier.state_dict())[key])


@pytest.mark.parametrize("encoder", ["test_resnet", "test_nfnet", "repvgg_a0"])
def test_added_maps_and_stages_start_as_the_earlier_model_and_can_be_dropped_again(encoder):
    earlier, model = net(encoder=encoder), net(GLCM(), encoder=encoder, maps_to_decoder=True, stages=[0])
    assert len(start_from(model, earlier.state_dict(), True)) == 2
    torch.testing.assert_close(model(IMAGE), earlier(IMAGE))
    plain = net(encoder=encoder)
    assert any("dropped" in note for note in start_from(plain, model.state_dict(), True))
    torch.testing.assert_close(plain(IMAGE), earlier(IMAGE))


def test_as_many_maps_of_another_meaning_do_not_inherit_filters():
    earlier, model = net(GLCM(), new_filters="random"), net(GLCM(window=31))
    start_from(model, earlier.state_dict(), True, same_maps=False)
    ours, theirs = (each.body.encoder.conv1[0].weight for each in (model, earlier))
    assert torch.equal(ours[:, :3], theirs[:, :3])
    assert not ours[:, 3:].any()


def test_another_architecture_gets_a_new_last_layer():
    earlier, model = build_baseline("patchnet", 2, 3, None), build_baseline("patchnet", 4, 3, TextureMaps(GLCM(), 3))
    start_from(model, earlier.state_dict(), same_classes=False)
    assert torch.equal(model.body[0].weight[:, :3], earlier.body[0].weight)
    assert torch.equal(model.body[3].weight, earlier.body[3].weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "resnet10t"}, "earlier run's architecture"),
        ({"widths": (4, 4, 16)}, "earlier run's architecture"),
        ({"widths": (4, 4)}, "earlier run's architecture"),
        ({"decoder": "unet"}, "earlier run's architecture"),
        ({"in_channels": 1}, "3 channels, and this one 1"),
    ],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(options, message):
    model = net(**options)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=message):
        start_from(model, net().state_dict(), same_classes=False)
    torch.testing.assert_close(model.state_dict(), before)


def test_a_fitted_model_has_nothing_to_start_from():
    with pytest.raises(ValueError, match="one pass"):
        start_from(build_baseline("lbp", 2, 3, None), net().state_dict(), True)
