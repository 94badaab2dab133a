"""Output names that two inputs never share."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from glcmnet.io.files import folded


def output_names(inputs: Sequence[Path]) -> list[str]:
    """Return the stem of each input; where stems clash, the folders and extension tell them apart.

    >>> output_names([Path("a/x.jpg"), Path("b/x.jpg"), Path("b/y.jpg")])
    ['a_x.jpg', 'b_x.jpg', 'y']
    """
    stems = Counter(folded(path.stem) for path in inputs)
    clashing = [path.absolute().parent for path in inputs if stems[folded(path.stem)] > 1]
    common = os.path.commonpath(clashing) if clashing else ""
    names, taken = [], {stem for stem, count in stems.items() if count == 1}
    for path in inputs:
        name = path.stem
        if stems[folded(name)] > 1:
            name = "_".join(path.absolute().relative_to(common).parts)
            while folded(name) in taken:
                name += "_"
            taken.add(folded(name))
        names.append(name)
    return names
