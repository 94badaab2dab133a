"""The layer behaves like any other torch module."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

from glcmnet import FEATURES, GLCM, GLCMLoss, glcm_features

LEARNED = {"planes": "learned", "in_channels": 3, "learn_bins": True}


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **environment}, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_autocast_changes_nothing(backend, dtype):
    layer, image = GLCM(**LEARNED, features=FEATURES, backend=backend), torch.rand(1, 3, 9, 9).to(dtype)
    with torch.autocast("cpu", torch.bfloat16):
        maps = layer(image)
    assert maps.dtype == torch.float32
    assert torch.equal(maps, layer(image.float()))


@pytest.mark.parametrize(
    ("options", "compiler"),
    [
        (LEARNED, "inductor"),
        ({"mode": "straight_through", "planes": "cross", "stride": 2}, "aot_eager"),
        ({"features": FEATURES, "backend": "torch", "window": 3}, "aot_eager"),
        ({"window": None}, "aot_eager"),
    ],
)
def test_compiles_as_one_graph(options, compiler):
    torch.compiler.reset()
    layer = GLCM(**options)
    compiled = torch.compile(layer, fullgraph=True, backend=compiler, dynamic=compiler != "inductor")
    image = torch.rand(2, 3, 12, 14, requires_grad=True)
    results = [(maps, torch.autograd.grad(maps.sum(), image)[0]) for maps in (compiled(image), layer(image))]
    for got, wanted in zip(*results, strict=True):
        assert (got - wanted).norm() <= 1e-4 * wanted.norm()


def test_compiling_keeps_the_fast_kernels():
    graphs = []
    torch.compiler.reset()
    layer = torch.compile(GLCM(mode="hard"), fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    layer(torch.rand(1, 1, 8, 8))
    assert "glcmnet.statistics" in graphs[0].code


def test_the_function_compiles():
    torch.compiler.reset()
    image = torch.rand(1, 1, 8, 8)
    compiled = torch.compile(lambda x: glcm_features(x, levels=8), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(image), glcm_features(image, levels=8))


@pytest.mark.parametrize("options", [{"mode": "hard", "offsets": [(1, -2)]}, {**LEARNED, "stride": 2}])
def test_an_export_runs_at_another_size(options):
    layer, free = GLCM(**options), torch.export.Dim.DYNAMIC
    program = torch.export.export(layer, (torch.rand(2, 3, 16, 20),), dynamic_shapes=({0: free, 2: free, 3: free},))
    image = torch.rand(3, 3, 23, 11)
    torch.testing.assert_close(program.module()(image), layer(image), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("window", [11, 13])
def test_onnxruntime_counts_flat_windows_on_both_sides_of_what_a_byte_holds(window):
    layer = GLCM(mode="hard", window=window, features=["asm", "entropy", "joint_maximum"]).eval()
    image = torch.rand(1, 1, 30, 40, generator=torch.Generator().manual_seed(0))
    image[..., :20] = 0.5
    program = torch.onnx.export(layer, (image,), input_names=["image"], verbose=False, optimize=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (maps,) = session.run(None, {"image": image.numpy()})
    torch.testing.assert_close(torch.from_numpy(maps), layer(image), rtol=1e-5, atol=1e-5)


def test_copies_and_pickles():
    layer, image = GLCM(**LEARNED), torch.rand(1, 3, 8, 8)
    layer.quantizer.log_widths.data.normal_()
    layer.mode = "hard"
    for clone in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(clone(image), layer(image))
    assert not GLCM().state_dict()
    assert not GLCMLoss().state_dict()


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_memory_layout_does_not_matter_and_input_is_untouched(mode):
    layer, image = GLCM(planes="each", value_range=(-2, 2), mode=mode), torch.randn(2, 16, 10, 12)
    original = image.clone()
    for arranged in (image.contiguous(memory_format=torch.channels_last), image.mT.contiguous().mT):
        assert torch.equal(layer(arranged), layer(image))
    assert torch.equal(image, original)


@pytest.mark.parametrize(
    "options", [{}, {"backend": "torch"}, {"window": None}, {"window": None, "mode": "straight_through"}]
)
def test_an_empty_batch(options):
    image = torch.rand(0, 3, 8, 8, requires_grad=True)
    maps = GLCM(**options)(image)
    assert maps.shape[:2] == (0, 6)
    maps.sum().backward()
    assert image.grad.shape == image.shape


def test_threads_and_forked_workers_give_the_same_maps():
    layer, images = GLCM(mode="hard"), torch.rand(4, 1, 1, 300, 300)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        wanted = [layer(image) for image in images]
        with ThreadPoolExecutor(4) as pool:
            assert all(map(torch.equal, pool.map(layer, images), wanted))
        loader = DataLoader(
            images, batch_size=None, collate_fn=layer, num_workers=2, timeout=120, multiprocessing_context="fork"
        )
        assert all(map(torch.equal, loader, wanted))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_a_second_derivative_works_or_raises():
    image = torch.rand(1, 1, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(GLCM(window=3, levels=4, backend="torch"), image)
    (slope,) = torch.autograd.grad(GLCM()(image).sum(), image, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        slope.square().sum().backward()


def test_the_portable_path_uses_no_float64():
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            result = operator(*arguments, **keywords or {})
            seen.add(getattr(result, "dtype", None))
            return result

    with Watch():
        for window in (3, None):
            GLCM(**LEARNED, features=FEATURES, backend="torch", window=window)(torch.rand(1, 3, 6, 6)).sum().backward()
    assert torch.float32 in seen
    assert torch.float64 not in seen


def test_the_layer_loads_no_training_library():
    heavy = {"lightning", "timm", "matplotlib", "numba", "torchvision"}
    assert python(f"import sys; from glcmnet import GLCM; print({heavy} & set(sys.modules))").strip() == "set()"


def test_runs_without_a_cache_folder_and_without_avx512():
    code = """
from numba.core import caching
caching.CacheImpl._locator_classes.clear()  # what Numba finds when nothing is writable
import torch
from glcmnet import GLCM
image = torch.rand(1, 1, 20, 40)
print((GLCM(mode="hard")(image) - GLCM(mode="hard", backend="torch")(image)).abs().max().item())
"""
    assert float(python(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")) < 1e-3
