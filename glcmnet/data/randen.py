"""The Randen benchmark as its users download it: ``randenData.mat``."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from glcmnet.console import UserError
from glcmnet.io.files import atomic_write


def unpack(path: Path, case: str, cache: Path) -> Path:
    """Write one case in the ``textures/`` layout, and return its folder."""
    from scipy.io import loadmat  # slow to load

    folder = cache / "randen" / f"{hashlib.sha256(path.read_bytes()).hexdigest()[:24]}-{case}"
    try:
        content = loadmat(path)
        cells = (content[name].flat[ord(case) - ord("a")] for name in ("dataRanden", "maskRanden", "trainRanden"))
        composite, mask, textures = (np.rint(cell).clip(0, 255).astype(np.uint8) for cell in cells)
        pictures = {f"textures/{k + 1:02}.png": textures[:, :, k] for k in range(textures.shape[2])}
    except Exception as error:  # scipy has an error for each way a file can be wrong
        raise UserError(
            f"{path} has no case {case!r} in cell arrays dataRanden, maskRanden and trainRanden ({error!r}): "
            "give randenData.mat, or a folder"
        ) from error
    for name, pixels in (pictures | {"composite.png": composite, "mask.png": mask}).items():
        with atomic_write(folder / name) as partial:
            Image.fromarray(pixels).save(partial)
    return folder
