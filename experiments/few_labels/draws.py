"""Few labels, drawn from full masks. A mask here has classes from 1, and 0 where it has no label."""

import json

import numpy as np
import tifffile
from PIL import Image
from scipy.ndimage import minimum_filter

DAB = 9
BLOCK, GAP = 128, 32


def radar(root, draw):
    """Return one-band radar and its mask twice: to train on a chessboard's white squares, and to score the black."""
    (picture,), (mask,) = (root / "polsf/images").iterdir(), (root / "polsf/masks").iterdir()
    image, truth = (
        np.asarray(Image.open(picture).convert("RGB")).mean(2, dtype=np.float32),
        np.asarray(Image.open(mask)),
    )
    places = np.indices(truth.shape) + np.random.default_rng(draw).integers(0, 2 * BLOCK, (2, 1, 1))
    inner, white = (places % BLOCK >= GAP).all(0), (places // BLOCK).sum(0) % 2 == 0
    return [(image / 255, truth * (inner & white))], [(image / 255, truth * (inner & ~white))]


def steel(root, draw):
    """Return the training and the test micrographs of one of the authors' folds."""
    tested, parts = json.loads((root / "uhcs/folds.json").read_text())[str(draw % 6)], ([], [])
    for path in sorted((root / "uhcs/images").iterdir()):
        pair = np.asarray(Image.open(path)), np.asarray(Image.open(root / "uhcs/masks" / path.name)) + 1
        parts[path.stem in tested].append(pair)
    return parts


def dabbed(masks, dabs, draw):
    """Return the masks with only so many squares of each class. More dabs add to those of fewer.

    A square's middle lies inside its class, and what reaches into another class stays unlabelled.
    """
    whole, kept, radius = np.stack(masks), np.zeros_like(masks), DAB // 2
    for value in np.unique(whole[whole > 0]):
        centres = np.argwhere(minimum_filter(whole == value, (1, 3, 3)))
        for image, y, x in centres[np.random.default_rng([draw, value]).permutation(len(centres))[:dabs]]:
            square = np.s_[image, max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
            kept[square][whole[square] == value] = value
    return list(kept)


def write(folder, images, masks):
    for kind, arrays in [("images", images), ("masks", masks)]:
        (folder / kind).mkdir(parents=True)
        for number, (array, mask) in enumerate(zip(arrays, masks, strict=True)):
            if mask.any():
                tifffile.imwrite(folder / kind / f"{number}.tif", array)
