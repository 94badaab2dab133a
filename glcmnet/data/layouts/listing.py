"""What was found under a root: the labelled images, what is wrong, and what is not used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from glcmnet.console import counted, joined
from glcmnet.data.layouts.folders import below
from glcmnet.io.images import TIFF_SUFFIXES
from glcmnet.io.masks import Shapes
from glcmnet.io.tiffs import sidecar_names

_NAMED = 8
"""How many files or folders a sentence names before it counts the rest."""


@dataclass(frozen=True)
class LabelledImage:
    """An image and its mask. A training texture has no mask, as it shows one class."""

    name: str
    """The image's path below the root."""
    image: Path
    mask: Path | None
    split: str | None = None
    group: str | None = None
    shapes: Shapes | None = None
    """What ``read_mask`` needs besides the mask's path."""
    inner_group: str | None = None
    """The group within ``group``, which counts if that turns out to be a class's folder."""


@dataclass
class Findings:
    """Everything that is known of the files before a list of the splits is applied."""

    root: Path
    paths: list[Path]
    files: list[LabelledImage] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unpaired: dict[Path, str] = field(default_factory=dict)
    """Problems of single files, which vanish if a list leaves the file out."""
    reasons: dict[Path, str] = field(default_factory=dict)
    """Why files are not used, where there is more to say than that they are not."""

    def add(self, image: Path, mask: Path | None, split: str | None, shapes: Shapes | None = None) -> None:
        self.files.append(LabelledImage(below(image, self.root).as_posix(), image, mask, split, None, shapes))


@dataclass
class Listing:
    root: Path
    files: list[LabelledImage]
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Sentences that name every file and folder that is not used."""
    declared_by: str | None = None
    """What declares the split, such as "the folders images/train and images/val"."""
    findings: Findings | None = field(default=None, repr=False, compare=False)


def listing_of(
    findings: Findings,
    files: list[LabelledImage],
    declared_by: str | None,
    lists: Iterable[Path] = (),
    left_out: Mapping[Path, str] | None = None,
) -> Listing:
    """Return the listing of these files. ``left_out`` says why the others, and any unpaired files, are not used."""
    reasons = findings.reasons | dict(left_out or {})
    unpaired = {path: problem for path, problem in findings.unpaired.items() if path not in (left_out or {})}
    used = {*lists, *unpaired, *(path for file in files for path in paths_of(file))}
    problems = list(dict.fromkeys([*findings.problems, *unpaired.values()]))
    skipped = name_unused(findings.root, findings.paths, used, reasons)
    return Listing(findings.root, files, problems, skipped, declared_by, findings)


def paths_of(file: LabelledImage) -> list[Path]:
    further = [path for path in file.shapes or () if isinstance(path, Path)]
    return [file.image, *([file.mask] if file.mask else []), *further]


def name_unused(root: Path, paths: Sequence[Path], used: set[Path], reasons: Mapping[Path, str]) -> list[str]:
    """Return a few sentences that name the unused paths, by whole folders where they can."""
    tiffs = [path for path in used if path.suffix.lower() in TIFF_SUFFIXES]
    used = used | {sidecar for path in tiffs for sidecar in sidecar_names(path)}
    kinds: dict[Path, set[str | None]] = defaultdict(set)
    for folder, kind in {(path.parent, None if path in used else reasons.get(path, "")) for path in paths}:
        for above in (folder, *folder.parents):
            kinds[above].add(kind)

    named: dict[tuple[str, str], dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for path in paths:
        if path not in used:
            folders = [root / above for above in below(path, root).parents[:-1]]
            # A folder is named whole if nothing in it is used, unless it holds files with different reasons.
            whole = [above for above in folders if None not in kinds[above] and len(kinds[above] - {""}) < 2]
            reason = max(map(str, kinds[whole[-1]])) if whole else reasons.get(path, "")
            kind = "folders" if whole else f"{path.suffix.lower()} files".strip() if folders else "files"
            named[reason, kind][below(whole[-1] if whole else path, root).as_posix() + "/" * bool(whole)] += 1

    sentences = []
    for (reason, kind), counts in named.items():
        names = [f"{name} ({counted(count, 'file')})" if kind == "folders" else name for name, count in counts.items()]
        most, shown = (3 * _NAMED,) * 2 if kind in ("folders", "files") else (_NAMED, 3)
        if len(names) > most:
            names[shown:] = [f"{len(names) - shown:,} more {kind}"]
        sentences.append(f"{joined(names)}: {reason or 'not an image with its mask'}")
    return sentences
