import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d, cross_entropy

from glcmnet import GLCM, GLCMNet, add_glcm
from glcmnet.models.transfer import start_from
from glcmnet.runs.building import build_model
from glcmnet.runs.config.loading import make_config


def net(windows=(7, 15, 31), **options):
    torch.manual_seed(0)
    layers = [GLCM(window=window, mode="hard") for window in windows]
    return GLCMNet(2, layers, in_channels=1, pretrained=False, widths=(4, 4), **options)


def noise():
    """Return faint and strong noise, labelled as such."""
    labels = (torch.arange(4) % 2)[:, None, None].expand(4, 32, 32)
    return 0.5 + (torch.rand(4, 1, 32, 32) - 0.5) * (0.3 + 0.6 * labels[:, None]), labels


@pytest.mark.parametrize(("options", "drowned"), [({}, False), ({"map_gain": 1}, True)])
def test_many_maps_do_not_drown_the_image_in_the_first_steps(options, drowned):
    model, (images, labels) = net(**options), noise()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        cross_entropy(model(images), labels).backward()
        optimizer.step()
    channels, filters = model.front(images), model.body.encoder.conv1.weight
    of_image, of_maps = (conv2d(channels[:, part], filters[:, part]).var() for part in (slice(1), slice(1, None)))
    assert of_maps > 0
    assert (of_maps > of_image) == drowned


@pytest.mark.parametrize("load", [nn.Module.load_state_dict, lambda model, state: start_from(model, state, True)])
@pytest.mark.parametrize("gain", [1, 0.5])
def test_weights_keep_their_gain_even_if_saved_without_one(load, gain):
    earlier, model, (images, _) = net(map_gain=gain, new_filters="random").eval(), net().eval(), noise()
    load(model, {key: value for key, value in earlier.state_dict().items() if gain != 1 or not key.endswith(".gain")})
    assert torch.equal(model(images), earlier(images))


def test_new_maps_get_their_own_gain():
    model = net()
    start_from(model, net([7], map_gain=1).state_dict(), True)
    assert model.front.texture.gain == pytest.approx(1 / 18)


@pytest.mark.parametrize(("options", "gain"), [({}, 1 / 6), ({"map_gain": 2}, 2)])
def test_it_reaches_other_models(options, gain):
    images, _ = noise()
    attached = add_glcm(nn.Sequential(nn.Conv2d(1, 2, 1)), GLCM(mode="hard"), **options)[0].texture
    config = make_config({"data.classes": {"a": 0, "b": 1}, "model": {"architecture": "own.Net", **options}})
    own = build_model(config, 1, lambda num_classes, in_channels: nn.Conv2d(in_channels, num_classes, 1)).front
    for front in (attached, own):
        assert front(images)[:, 1].std().item() == pytest.approx(gain, rel=0.01)


@pytest.mark.parametrize("gain", [0, -1, float("nan"), float("inf")])
def test_a_gain_must_be_positive(gain):
    with pytest.raises(ValueError, match="map_gain must be a positive number"):
        net(map_gain=gain)
