"""The traditional methods that Karabağ et al. 2019 compare with. They are fitted in one pass, not trained."""

import pkgutil

from glcmnet.models.traditional.base import Traditional

# Named, not imported: their filters and graphs would slow the start of every network's run.
_CLASSES = {
    "cooccurrence": "energies:Cooccurrence",
    "gabor": "energies:Gabor",
    "lbp": "codes:LocalBinaryPatterns",
    "p8": "codes:SignedDifferences",
    "watershed": "regions:Watershed",
    "msbf": "regions:SubBands",
}


def load_method(name: str) -> type[Traditional]:
    method: type[Traditional] = pkgutil.resolve_name(f"{__name__}.{_CLASSES[name]}")
    return method
