"""Finding the images that a command is to work on."""

from collections.abc import Sequence
from pathlib import Path

from glcmnet.console import UserError
from glcmnet.data.layouts.folders import files_under, is_picture
from glcmnet.data.layouts.listing import name_unused
from glcmnet.data.layouts.names import MASK_WORDS, folder_words, is_plain, role_of, words
from glcmnet.data.layouts.written import WRITTEN, own_outputs

_FORMATS = "JPEG, PNG, TIFF, BMP, GIF or WebP"


def find_images(inputs: Sequence[Path], out: Path | None = None) -> tuple[list[Path], list[str]]:
    """Return the images in these files and folders, and sentences that name the rest.

    Within a folder, masks, glcmnet's own outputs and whatever lies in ``out`` are left out.
    A file that is named itself is always taken.
    """
    found: dict[Path, Path] = {}
    skipped = []
    for given in inputs:
        if not given.exists():
            raise UserError(f"{given} does not exist: give image files or folders")
        if not given.is_dir():
            found.setdefault(given.parent.resolve() / given.name, given)
            continue
        paths = files_under(given, [out.resolve()] if out else [])
        paths = [path for path in paths if not out or path.name != out.name or path.resolve() != out.resolve()]
        reasons = {path: f"not {_FORMATS}" for path in paths if not is_picture(path)}
        reasons |= dict.fromkeys(_masks(given, [path for path in paths if is_picture(path)]), "masks, not images")
        never, perhaps = own_outputs(given, paths)
        has_others = not perhaps.union(never, reasons).issuperset(paths)
        reasons |= dict.fromkeys(never | perhaps if has_others else never, WRITTEN)
        for path in paths:
            if path not in reasons:
                found.setdefault(path.parent.resolve() / path.name, path)
        skipped += [
            f"in {given}: {sentence}" for sentence in name_unused(given, paths, set(paths) - set(reasons), reasons)
        ]
    if not found:
        raise UserError("\n  ".join([f"no {_FORMATS} image in {', '.join(map(str, inputs))}", *skipped]))
    return list(found.values()), skipped


def _masks(folder: Path, pictures: list[Path]) -> list[Path]:
    """Return the pictures in sub-folders such as ``masks``, and those such as ``a_mask.png`` beside ``a.png``."""
    names = {path: words(path.stem) for path in pictures}
    known = {(path.parent, name) for path, name in names.items()}

    def is_mask(path: Path) -> bool:
        plain = [name for name in map(folder_words, path.relative_to(folder).parts[:-1]) if is_plain(name)]
        roles = [role for role in map(role_of, plain) if role]
        name = names[path]
        return roles[-1:] == ["mask"] or (bool(name) and name[-1] in MASK_WORDS and (path.parent, name[:-1]) in known)

    return list(filter(is_mask, pictures))
