"""The Triton back end. Only its tile sizes are here, so that choosing a back end does not import Triton."""

from typing import Any, NamedTuple


class Tile(NamedTuple):
    side: int
    warps: int
    shared_bytes: int
    """The most shared memory that a kernel takes."""


def tile_for(window: int) -> Tile:
    return Tile(32, 4, 64 << 10) if window <= 15 else Tile(64, 8, 128 << 10)


def supports(card_properties: Any, window: int) -> bool:
    """Return whether the kernels run on the NVIDIA card that ``torch.cuda.get_device_properties`` describes."""
    enough_memory = card_properties.shared_memory_per_multiprocessor > tile_for(window).shared_bytes
    return bool(card_properties.major >= 8 and enough_memory)
