import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool2d

from glcmnet.inference.tiles import Tiling, logits_in_tiles


def assembled(image, compute, tiling):
    """Return the whole result, having checked that the blocks come in row order and cover each pixel once."""
    blocks = list(logits_in_tiles(lambda *region: image[:, *region], image.shape[1:], compute, tiling))
    result, covered = torch.zeros(len(blocks[0][2]), *image.shape[1:]), torch.zeros(image.shape[1:])
    for top, left, logits in blocks:
        region = slice(top, top + logits.shape[1]), slice(left, left + logits.shape[2])
        result[:, *region] = logits
        covered[region] += 1
    assert (covered == 1).all()
    assert [block[:2] for block in blocks] == sorted(block[:2] for block in blocks)
    return result


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([Tiling(16, 2), Tiling(16, 6, 4), Tiling(8, 12)]))
def test_tiles_equal_the_whole_where_the_halo_covers_what_is_seen(height, width, tiling):
    def blurred(images):
        return avg_pool2d(torch.nn.functional.pad(images, (2,) * 4), 5, 1)

    image = torch.randn(3, height, width)
    torch.testing.assert_close(assembled(image, blurred, tiling), blurred(image[None])[0])


@pytest.mark.parametrize("across", [False, True])
def test_tiles_that_disagree_are_blended_without_a_step(across):
    def compute(tile):  # each tile gives its own first coordinate, and nonsense at its edges
        logits = torch.full_like(tile, tile.min())
        inner = (tile > tile.min() + 3) & (tile < tile.max() - 3)
        return logits.where(inner | (tile < 4) | (tile > 195), 1e6)

    image = torch.arange(200.0)[None, :, None].expand(1, 200, 5)
    result = assembled(image.mT if across else image, compute, Tiling(48, 16, 12))
    line = result[0, 0] if across else result[0, :, 0]
    assert (line[0], line[-1]) == (0, 144)
    assert 0 <= line.diff().min() <= line.diff().max() <= 2.001


def test_the_next_tile_is_read_while_this_one_is_computed():
    second_read = threading.Event()

    def read(rows, columns):
        if columns.start:
            second_read.set()
        return torch.zeros(1, 4, 20)[:, rows, columns]

    def compute(tile):
        assert second_read.wait(30)
        return tile

    assert len(list(logits_in_tiles(read, (4, 20), compute, Tiling(10, 0)))) == 2


def test_an_error_in_reading_reaches_the_caller():
    def read(rows, columns):
        raise OSError("cut short")

    with pytest.raises(OSError, match="cut short"):
        list(logits_in_tiles(read, (4, 20), lambda tile: tile, Tiling(10, 0)))
