"""What only the Triton back end needs. Its values are in ``test_conformance``, and ``test_cuda`` needs a card."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from glcmnet import GLCM, register_feature

pytest.importorskip("triton")
from triton.runtime.interpreter import interpreter_builder

from glcmnet.kernels.gpu import backend, slots

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
interpreted = pytest.mark.skipif(DEVICE == "cuda", reason="watches Triton's interpreter")


def maps_and_gradient(image, name="triton", **options):
    image = image.to(DEVICE if name == "triton" else "cpu").clone().requires_grad_()
    maps = GLCM(backend=name, **options)(image)
    return maps.detach().cpu(), torch.autograd.grad(maps.sin().sum(), image)[0].cpu()


def test_kernels_compile_once_and_within_their_budgets():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_triton.py"), "80", "90"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for found in map(json.loads(done.stdout).get, ("80", "90")):
        for mode, budget in [("hard", 5_000), ("soft", 20_000)]:
            assert 500 < found[mode]["instructions a pixel"] <= budget
            assert found[mode]["bytes spilled"] == found[mode]["float64 instructions"] == 0
        assert found["compiled again"] == found["atomics"] == []
        assert found["shared bytes"] <= 48 << 10


@pytest.mark.parametrize(
    ("window", "stride", "dtype"),
    [(11, 1, torch.float64), (7, 3, torch.float32), (3, 4, torch.float32), (19, 2, torch.float32)],
)
def test_maps_and_gradients_equal_plain_torch(window, stride, dtype):
    image = torch.rand(2, 1, 21, 9, dtype=dtype)
    options = {"levels": 3, "window": window, "stride": stride, "offsets": [(-1, 2)]}
    tolerance = {"rtol": 1e-4, "atol": 1e-5} if dtype == torch.float32 else {"rtol": 1e-7, "atol": 1e-8}
    wanted = maps_and_gradient(image.double(), "torch", **options)
    torch.testing.assert_close(maps_and_gradient(image, **options), wanted, check_dtype=False, **tolerance)


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_a_crop_gives_the_same_bits_as_the_whole(mode):
    image, layer = torch.rand(1, 1, 16, 14, device=DEVICE), GLCM(backend="triton", levels=4, mode=mode)
    assert torch.equal(layer(image[..., 3:, 2:])[..., 3:, 3:], layer(image)[..., 6:, 5:])


def test_flat_hard_windows_give_exact_values():
    layer = GLCM(backend="triton", mode="hard", features=["entropy", "asm", "correlation", "joint_maximum"])
    maps = layer(torch.full((1, 1, 8, 8), 0.7, device=DEVICE))
    assert (maps[:, 0] == 0).all() and (maps[:, 1:] == 1).all()


def test_a_table_too_wide_for_integers_keeps_its_small_values():
    register_feature("steep", table=lambda i, j, levels: 1.5 ** abs(i - j) / 7)
    image = torch.cat([torch.rand(1, 1, 4, 5) / 50, torch.rand(1, 1, 4, 5)], dim=3)
    ours, theirs = (
        GLCM(backend=name, levels=64, window=3, features=["steep"])(image.to(device)).cpu()
        for name, device in [("triton", DEVICE), ("torch", "cpu")]
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)


@pytest.mark.parametrize(("pixels", "stride"), [(250, 1), (50, 1), (50, 2)])
def test_pieces_equal_the_whole(monkeypatch, pixels, stride):
    image, options = torch.rand(3 if pixels > 100 else 1, 1, 10, 8), {"levels": 4, "window": 3, "stride": stride}
    whole = maps_and_gradient(image, **options)
    monkeypatch.setattr(backend, "_PIECE", pixels)
    pieces = maps_and_gradient(image, **options)
    assert torch.equal(pieces[0], whole[0])
    torch.testing.assert_close(pieces[1], whole[1], rtol=1e-4, atol=1e-5)


def test_an_image_too_wide_to_index_is_refused():
    with pytest.raises(ValueError, match=r"too wide.*backend='torch'"):
        maps_and_gradient(torch.zeros(1, 1, 1, 540_000), window=63)


def test_an_empty_batch():
    assert maps_and_gradient(torch.rand(0, 1, 8, 8))[1].shape == (0, 1, 8, 8)


@pytest.fixture
def accesses(monkeypatch):
    """Watch memory as a card would punish it, and return how many values each launch read and wrote."""
    launch, counts, extents, written = slots.Slots.launch, [], {}, defaultdict(set)

    def watched(kind, original):
        def access(pointers, *arguments, **keywords):
            mask = np.broadcast_to(arguments[kind == "store"].data, pointers.data.shape)
            if len(addresses := pointers.data[mask].tolist()):
                owners = [
                    name for name, (low, high) in extents.items() if low <= min(addresses) <= max(addresses) < high
                ]
                assert owners, f"a {kind} outside every tensor"
                touched[kind, owners[0]] += addresses
            return original(pointers, *arguments, **keywords)

        return access

    def checked_launch(self, kernel, *sizes, **keywords):
        known = {**self.settings, **keywords}
        extents.clear(), touched.clear()
        for name in kernel.arg_names:
            if isinstance(tensor := known.get(name), torch.Tensor) and tensor.numel():
                last = tensor[(-1,) * tensor.ndim]
                extents[name] = tensor.data_ptr(), last.data_ptr() + tensor.element_size()
        launch(self, kernel, *sizes, **keywords)
        for (kind, name), addresses in touched.items():
            tensor = known[name]
            if kind == "store":
                assert len(set(addresses)) == len(addresses), f"{kernel.__name__} writes twice to {name}"
                if not name.startswith("grad"):
                    assert ("load", name) not in touched, f"{kernel.__name__} reads {name} while writing it"
                written[id(tensor)].update(addresses)
            elif id(tensor) in scratch:
                assert written[id(tensor)].issuperset(addresses), f"{kernel.__name__} reads unwritten {name}"
        counts.append(sum(map(len, touched.values())))

    def kept_scratch(*arguments, original=slots.Slots.scratch):
        tensor = original(*arguments)
        scratch[id(tensor)] = tensor
        return tensor

    touched, scratch = defaultdict(list), {}
    for kind in ("load", "store"):
        name = f"create_masked_{kind}"
        monkeypatch.setattr(interpreter_builder, name, watched(kind, getattr(interpreter_builder, name)))
    monkeypatch.setattr(slots.Slots, "launch", checked_launch)
    monkeypatch.setattr(slots.Slots, "scratch", kept_scratch)
    return counts


@interpreted
@pytest.mark.parametrize(
    "options",
    [
        {"window": 5, "offsets": [(-1, 2)]},
        {"window": 3, "offsets": [(2, -2)], "stride": 2, "features": ["joint_maximum", "information_correlation_1"]},
    ],
)
def test_programs_of_a_cards_size_stay_in_bounds_and_do_not_race(accesses, monkeypatch, options):
    monkeypatch.setattr(slots, "lanes_for", slots.lanes_on_a_card)
    image = torch.rand(2, 1, 9, 7, dtype=torch.float64)
    torch.testing.assert_close(maps_and_gradient(image, **options), maps_and_gradient(image, "torch", **options))
    assert accesses and all(accesses)


@interpreted
def test_the_work_is_the_same_at_any_levels(accesses):
    image, found = torch.rand(1, 1, 6, 7), []
    for levels in (8, 255):
        maps_and_gradient(image, levels=levels, window=3)
        found.append(accesses.copy())
        accesses.clear()
    assert found[0] == found[1] != []
