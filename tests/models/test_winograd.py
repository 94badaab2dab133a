"""Winograd's convolution against torch's own, in prediction and in training."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import conv2d

from glcmnet import GLCM, GLCMNet, SegmentationTask
from glcmnet.models import winograd

SHAPES = st.tuples(st.integers(1, 3), st.sampled_from([16, 19, 48]), st.integers(1, 30), st.integers(1, 30))


def without_fallback(layer, *inputs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd.Winograd, "_pays", lambda *_: True)
        patch.delattr(nn.Conv2d, "_conv_forward")
        return layer(*inputs)


def assert_near(found, wanted, share=3e-5):
    torch.testing.assert_close(found, wanted, rtol=0, atol=share * wanted.abs().max().item())


@settings(max_examples=40)
@given(SHAPES, st.booleans())
def test_it_predicts_as_the_direct_convolution(shape, adds):
    layer = winograd.Winograd(shape[1], 32, 3, padding=1, bias=not adds).eval().requires_grad_(False)
    features, total = torch.randn(shape), torch.randn(shape[0], 32, *shape[2:])
    wanted = conv2d(features, layer.weight, layer.bias, padding=1) + total * adds
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_LEAST_WORK", 0)
        patch.setattr(torch, "get_num_threads", lambda: 1)
        patch.delattr(nn.Conv2d, "_conv_forward")  # so that it cannot fall back
        found = layer(features, total if adds else None)
    torch.testing.assert_close(found, wanted, rtol=0, atol=5e-5)


@settings(max_examples=40)
@given(SHAPES, st.booleans())
def test_its_gradients_are_those_of_the_direct_convolution(shape, bias):
    layer, features = winograd.Winograd(shape[1], 32, 3, padding=1, bias=bias), torch.randn(shape, requires_grad=True)
    slopes, leaves = torch.randn(shape[0], 32, *shape[2:]), [features, *layer.parameters()]
    found, wanted = without_fallback(layer, features), conv2d(features, layer.weight, layer.bias, padding=1)
    assert_near(found, wanted)
    gradients = (torch.autograd.grad(result.mul_(2), leaves, slopes) for result in (found, wanted))  # in place, as ReLU
    for ours, theirs in zip(*gradients, strict=True):
        assert_near(ours, theirs)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="it is not used here")
def test_a_task_trains_with_it_repeatably_and_leaves_the_model_plain(monkeypatch):
    monkeypatch.setattr(winograd, "_LEAST_IN_TRAINING", 0)
    calls, real = [], winograd.filter_gradient
    monkeypatch.setattr(winograd, "filter_gradient", lambda *inputs: calls.append(1) or real(*inputs))
    model = GLCMNet(2, GLCM(), encoder="resnet10t", pretrained=False, widths=(16, 16, 32))
    images = torch.rand(4, 3, 64, 64)

    def gradient(forward):
        own = copy.deepcopy(model)
        forward(own).square().mean().backward()
        assert not any(isinstance(layer, winograd.Winograd) for layer in own.modules())
        return torch.cat([weight.grad.flatten() for weight in own.parameters()])

    plain = gradient(lambda own: own(images))
    assert not calls
    first, second = (gradient(lambda own: SegmentationTask(own, 2)(images)) for _ in range(2))
    assert calls
    assert torch.equal(first, second)
    assert (first - plain).norm() < 1e-2 * plain.norm()  # rounding tips a few ReLUs


def test_second_derivatives_and_torch_func_work_as_with_a_plain_layer(monkeypatch):
    monkeypatch.setattr(winograd, "_LEAST_IN_TRAINING", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    plain, features = nn.Conv2d(16, 16, 3, padding=1), torch.randn(2, 16, 9, 9, requires_grad=True)
    quick = copy.deepcopy(plain)
    quick.__class__ = winograd.Winograd

    def derivatives(layer):
        (slopes,) = torch.autograd.grad(layer(features).square().sum(), features, create_graph=True)
        (of_penalty,) = torch.autograd.grad(slopes.square().sum(), layer.weight)
        return of_penalty, torch.func.grad(lambda own: layer(own).square().sum())(features)

    for found, wanted in zip(derivatives(quick), derivatives(plain), strict=True):
        assert_near(found, wanted)
