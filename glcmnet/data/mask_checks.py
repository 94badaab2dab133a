"""Whether a mask fits its image, and whether saving has spoilt its values."""

from pathlib import Path

from glcmnet.console import UserError
from glcmnet.data.examples import count_labels
from glcmnet.io.grids import Grid, grid_mismatch
from glcmnet.io.masks import Mask


def check_fit(path: Path, mask: Mask, image: Path, shape: tuple[int, ...], grid: Grid | None) -> None:
    """Refuse a mask whose pixels are not those of an image with this shape and grid."""
    (height, width), (rows, columns) = shape[:2], mask.indices.shape
    if cause := grid_mismatch(grid, mask.grid, (rows, columns)):
        raise UserError(
            f"{path} is not on the grid of {image}: {cause}. Warp the mask onto the image's grid by nearest neighbour"
        )
    if (height, width) != (rows, columns):
        fix = "export the mask at that size"
        if (height, width) == (columns, rows):
            fix = "images are read upright, by their EXIF tag, so turn the mask"
        raise UserError(f"{path} is {columns}×{rows}, but {image} is {width}×{height}: {fix}")


def smoothing_problem(path: Path, mask: Mask, other_fix: str = "") -> str | None:
    """Return the reason, if lossy saving or smoothing has given a mask stray values."""
    count = len(mask.values)
    if mask.is_blurred:
        return f"{path} has {count} values, as JPEG compression blurs all but black and white: export masks as PNG"
    if count < 3 or path.suffix.lower() == ".json" or not _is_smoothed(mask):
        return None
    return (
        f"{path} has {count} values, most only along edges, as after anti-aliasing, resizing or JPEG "
        f"compression: export it without smoothing{other_fix}"
    )


def _is_smoothed(mask: Mask) -> bool:
    """Tell whether most of a mask's values lie only along edges."""
    indices, count = mask.indices, len(mask.values)
    corner, areas = indices[1:, 1:], count_labels(indices, count)
    filled = (corner == indices[:-1, 1:]) & (corner == indices[1:, :-1]) & (corner == indices[:-1, :-1])
    solid = count_labels(corner[filled], count) > 0  # values that fill a 2×2 block somewhere
    return bool((~solid).sum() > max(2, int(solid.sum())) and areas[~solid].sum() < areas.sum() / 2)
