"""What needs a CUDA card. With one, ``test_conformance`` and ``test_triton`` run on it too."""

import pytest
import torch

from glcmnet import FEATURES, GLCM, GLCM3d

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


def learning_layer(**options):
    return GLCM(planes="learned", in_channels=3, learn_bins=True, **options).cuda()


def step(layer, image):
    maps = layer(image)
    return maps.detach(), *torch.autograd.grad(maps.square().sum(), [image, *layer.parameters()])


def picture(*shape):
    return torch.rand(shape, device="cuda", requires_grad=True)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (GLCM(), (16, 1, 512, 512)),
        (GLCM(levels=8, window=15, offsets=[(1, -1)], stride=2), (3, 1, 301, 203)),
        (GLCM(levels=4, window=41), (1, 1, 90, 70)),
        (GLCM(levels=128, features=FEATURES, window=5), (2, 1, 150, 130)),
        (GLCM(window=3), (1, 1, 3100, 2900)),
        (GLCM3d(window=5), (1, 1, 32, 32, 32)),
    ],
)
def test_large_inputs_equal_the_cpu(layer, shape):
    image = picture(*shape)
    for ours, theirs in zip(step(layer, image), step(layer, image.detach().cpu().requires_grad_()), strict=True):
        assert (ours.cpu() - theirs).norm() < 2e-3 * theirs.norm()


def test_results_past_two_to_the_31_values():
    if torch.cuda.mem_get_info()[0] < 40e9:
        pytest.skip("needs 40 GB on the card")
    image = torch.randint(0, 256, (1, 1, 20_000, 20_000), dtype=torch.uint8, device="cuda")
    layer = GLCM(mode="hard")
    corner = layer(image)[..., -50:, -50:].clone()
    torch.cuda.empty_cache()
    assert torch.equal(corner, layer(image[..., -60:, -60:])[..., -50:, -50:])


def test_steps_do_not_wait_for_the_card_and_repeat_exactly():
    layer, image = learning_layer(), picture(4, 3, 200, 300)
    torch.use_deterministic_algorithms(True)
    try:
        results = [step(layer, image) for _ in range(4)]  # the range is checked on calls 1, 2, 4, 8, …
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, results[0], results[-1]))
    torch.cuda.set_sync_debug_mode("error")
    try:
        step(layer, image)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_step_is_captured_as_a_cuda_graph():
    layer, image, graph = learning_layer(), picture(2, 3, 70, 90), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):  # so that the range check's fourth call falls in the capture
            step(layer, image)
    with torch.cuda.graph(graph):
        captured = step(layer, image)
    image.detach().uniform_()
    graph.replay()
    torch.testing.assert_close(captured, step(layer, image), rtol=1e-3, atol=1e-2)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_capture_before_any_step_says_what_to_do():
    image = picture(1, 1, 9, 9)
    with pytest.raises(RuntimeError, match="run one step first"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        GLCM(levels=201)(image)


def test_reduce_overhead_keeps_the_tables_out_of_its_pool():
    layer = GLCM(levels=29)  # no other test has loaded these tables
    torch.compiler.reset()
    compiled = torch.compile(layer, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        image = picture(2, 1, 70, 90)
        torch.compiler.cudagraph_mark_step_begin()
        for ours, theirs in zip(step(compiled, image), step(layer, image), strict=True):
            assert (ours - theirs).norm() < 2e-3 * theirs.norm()


def test_auto_takes_triton_and_compiles():
    layer, image, graphs = GLCM().cuda(), torch.rand(2, 3, 70, 90, device="cuda"), []
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    assert torch.equal(compiled(image), layer(image))
    assert "'triton'" in graphs[0].code
