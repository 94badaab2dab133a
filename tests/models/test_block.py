import pytest
import torch

from glcmnet import GLCM, GLCMNet, TextureBlock


@pytest.mark.parametrize("options", [{}, {"planes": 2, "stride": 2, "mode": "straight_through"}, {"window": None}])
def test_it_starts_as_the_identity_and_every_weight_then_learns(options):
    block, features = TextureBlock(6, **options), torch.randn(2, 6, 9, 11)
    assert torch.equal(block(features), features)
    optimizer = torch.optim.SGD(block.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        block(features).square().mean().backward()
        optimizer.step()
    assert all(weight.grad.abs().max() > 0 for weight in block.parameters())


def test_it_learns_what_no_single_pixel_shows():
    smooth = torch.randn(4, 2, 2, 2).repeat_interleave(8, 2).repeat_interleave(8, 3)
    features, wanted = torch.cat([smooth, torch.randn(4, 2, 16, 16)]), torch.tensor([-1.0] * 4 + [1.0] * 4)
    block = TextureBlock(2)
    optimizer = torch.optim.Adam(block.parameters(), 0.02)
    for _ in range(25):
        optimizer.zero_grad()
        added = (block(features) - features)[:, 0]
        (added - wanted[:, None, None]).square().mean().backward()
        optimizer.step()
    assert (added.sign() == wanted[:, None, None]).float().mean() > 0.9


def test_autocast_compiling_and_an_empty_batch():
    block, features = TextureBlock(4).eval(), torch.randn(2, 4, 8, 8)
    block.fuse.weight.data.normal_()
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(block, fullgraph=True, backend="eager")(features), block(features))
    assert block(features[:0]).shape == (0, 4, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        assert block(features.bfloat16()).dtype == torch.bfloat16


def test_stages_start_as_the_plain_model_and_reach_the_logits():
    image, models = torch.rand(2, 3, 32, 32), []
    for stages in ([], [1, 2]):
        torch.manual_seed(0)
        models.append(GLCMNet(2, GLCM(), encoder="test_resnet", pretrained=False, widths=(4, 4, 4), stages=stages))
    logits = models[1](image)
    assert torch.equal(models[0](image), logits)
    logits.square().mean().backward()
    assert [block.fuse.weight.grad.any() for block in models[1].body.stages.values()] == [True, True]


def test_mistakes_name_their_fix():
    with pytest.raises(ValueError, match="straight_through"):
        TextureBlock(4, mode="hard")
    with pytest.raises(ValueError, match="such as 4"):
        TextureBlock(4, planes="each")
    with pytest.raises(ValueError, match="stages 0 to 1"):
        GLCMNet(2, None, encoder="test_resnet", pretrained=False, widths=(4, 4), stages=[2])
