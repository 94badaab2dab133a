import subprocess
import sys

import numpy as np
import pytest
import torch
from skimage.feature import graycomatrix, graycoprops

from glcmnet import GLCM
from glcmnet.models.bank import build_bank, map_names, reach
from glcmnet.models.scales import plan_scales


def test_each_window_and_distance_has_its_own_maps_and_only_directions_are_averaged():
    options = {"mode": "hard", "features": ["contrast"], "offsets": [(0, 1), (1, 0)], "average_offsets": True}
    layers, picture = build_bank(options, [5, 11], [1, 3]), torch.randint(0, 256, (1, 1, 15, 15), dtype=torch.uint8)
    maps = dict(zip(map_names(layers, 1), torch.cat([layer(picture) for layer in layers], 1)[0], strict=True))
    assert len(maps) == 4
    for window in (5, 11):
        patch = picture[0, 0, 7 - window // 2 : 8 + window // 2, 7 - window // 2 : 8 + window // 2].numpy() // 8
        for distance in (1, 3):
            matrix = graycomatrix(patch, [distance], [0, np.pi / 2], 32, symmetric=True, normed=True)
            wanted = graycoprops(matrix, "contrast").mean()
            assert maps[f"w{window}/d{distance}/contrast"][7, 7].item() == pytest.approx(wanted, rel=1e-5)
    assert reach(layers) == 5


def test_names_without_distances_stay_as_released_and_never_repeat():
    options = {"features": ["asm"]}
    assert map_names(build_bank(options, [5]), 3) == ["asm"]
    assert map_names(build_bank(options, [5, 9]), 3) == ["w5/asm", "w9/asm"]
    assert map_names(build_bank(options, [5], [2]), 3) == ["w5/d2/asm"]
    assert map_names([GLCM(**options), GLCM(**options, levels=8)], 3) == ["w7/asm", "w7/asm#2"]


def test_pairs_that_cannot_fit_are_named():
    scales, notes = plan_scales({"offsets": [(1, -2)]}, [5, 9], [1, 3])
    assert [scale.keywords["offsets"] for scale in scales] == [[(1, -2)], [(1, -2)], [(3, -6)]]
    assert "window 5 at distance 3" in notes[0]
    with pytest.raises(ValueError, match="larger window"):
        build_bank({}, [5], [5])
    with pytest.raises(ValueError, match="from 1"):
        build_bank({}, [5], [0])


def test_names_are_checked_without_torch_and_a_forest_is_built_without_timm():
    code = """
import sys
import glcmnet.models.scales
from glcmnet.models.baselines import build_baseline
print("torch" in sys.modules)
import glcmnet.inference.optimise, glcmnet.inference.tiles, glcmnet.models.transfer
build_baseline("forest", 2, 1, None)
print({"timm", "lightning", "sklearn", "torchvision"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert done.stdout.split() == ["False", "set()"]
