"""The files of a run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from glcmnet.console import UserError
from glcmnet.io.files import PARTIAL_FILES, read_json, write_json, write_text
from glcmnet.io.outputs import Outputs
from glcmnet.runs.config.loading import CONFIG_FILE, dump_config, make_config, read_settings
from glcmnet.runs.config.reading import Settings, check_format
from glcmnet.runs.config.schema import FORMAT_VERSION, Config
from glcmnet.runs.naming import output_names

_SPLITS = {"train", "val", "test"}


class Busy(UserError):
    """Another process is writing the run."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, config: Config) -> Self:
        if config.out is not None:
            return cls(config.out)
        data = config.data.location().resolve()
        name = data.name if data.is_dir() else data.stem + f"-{config.data.case}" * bool(config.data.root)
        kind = (
            "forest" if config.model.architecture == "forest" and config.glcm.source != "none" else config.glcm.source
        )
        return cls(Path("runs") / f"{name}-{kind}-seed{config.seed}")

    @property
    def config_file(self) -> Path:
        return self.path / CONFIG_FILE

    @property
    def split_file(self) -> Path:
        """Written first, so it marks a run."""
        return self.path / "split.json"

    @property
    def metrics_file(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / "metrics.json"

    @property
    def log_file(self) -> Path:
        return self.path / "log.csv"

    @property
    def curves_file(self) -> Path:
        return self.path / "curves.png"

    @property
    def importances_file(self) -> Path:
        return self.path / "importances.csv"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.pt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.pt"

    @property
    def own_files(self) -> list[Path]:
        """The files that belong to a run by their names alone."""
        return [
            self.metrics_file,
            self.last,
            self.best,
            self.log_file,
            self.curves_file,
            self.config_file,
            self.split_file,
        ]

    @property
    def started(self) -> bool:
        with suppress(UserError, OSError):  # users have files named split.json too
            content = read_json(self.split_file)
            return isinstance(content, dict) and {"format_version", *_SPLITS} <= content.keys()
        return False

    @property
    def finished(self) -> bool:
        return self.started and self.metrics_file.is_file()

    def settings(self) -> Settings:
        if not self.config_file.is_file():
            raise UserError(
                f"{self.path} is not a run folder: give the folder that `train` wrote, with its {CONFIG_FILE}"
            )
        return read_settings(self.config_file)

    def config(self) -> Config:
        return make_config(self.settings(), source=self.config_file)

    def split(self) -> dict[str, Any]:
        split: dict[str, Any] = read_json(self.split_file)
        check_format(split.get("format_version"), self.split_file)
        return split

    def trained_images(self) -> dict[str, object]:
        """Return the ``image_key`` of each image that this run, or one that it started from, was trained on.

        With each comes the layout of its blocks, or None if it was trained on whole.
        """
        found: dict[str, object] = {}
        run, visited = self, set[Path]()
        while run.started and run.path.resolve() not in visited:
            visited.add(run.path.resolve())
            split, earlier = run.split(), run.config_file.is_file() and run.config().model.init
            for name, fingerprint in split["train"].items():
                found.setdefault(fingerprint.partition("-")[0], split.get("blocks", {}).get(name))
            run = type(self)(earlier) if earlier else run
        return found

    def metrics(self) -> dict[str, Any]:
        metrics: dict[str, Any] = read_json(self.metrics_file)
        return metrics

    def outputs(self, overwrite: bool, inputs: Iterable[Path | None] = ()) -> Outputs:
        """Return the guard for writing this run, having checked the places of its own files."""
        started = self.started
        own = {path.resolve() for path in self.own_files} if started else set()
        outputs = Outputs(
            overwrite, [path for path in inputs if path and path.resolve() not in own], "a run", self.path
        )
        if started:
            outputs.adopt(self.own_files)
            self.adopt_unlisted(outputs)
        outputs.claim(*self.own_files)
        return outputs

    def adopt_unlisted(self, outputs: Outputs) -> None:
        """Count as ours the pictures and scores of a run of format 1, which kept no ledger."""
        split = self.split()
        names = {part: [f"{stem}.png" for stem in output_names(list(map(Path, split[part])))] for part in _SPLITS}
        outputs.adopt((self.path / "overlays" / name for name in names["test"]), self.metrics_file)
        for part, own in names.items():
            scored = self.path / "evaluation" / part
            pictures = [scored / kind / name for kind in ("overlays", "errors") for name in own]
            with suppress(UserError, OSError, AttributeError):
                if read_json(scored / "metrics.json").get("format_version") == 1:
                    outputs.adopt([scored / "metrics.json", scored / "scores.csv", *pictures], scored / "metrics.json")

    def refuse_existing(self, advice: str) -> None:
        if self.started:
            state = "a finished run" if self.finished else "an unfinished run, which --resume continues"
            raise UserError(f"{self.path} holds {state}: {advice}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".glcmnet-lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise Busy(f"another process is training {self.path}: wait for it, or choose another --out") from None
        try:
            for leftover in self.best.parent.glob(PARTIAL_FILES):  # of a run that was killed
                leftover.unlink()
            yield
        finally:
            lock.release()

    def start(self, config: Config, split: dict[str, Any], outputs: Outputs, fresh: bool) -> None:
        """Mark the folder as an unfinished run. A ``fresh`` one first removes what an earlier run wrote."""
        self.metrics_file.unlink(missing_ok=True)
        if fresh:
            for path in self.own_files[:-1]:
                path.unlink(missing_ok=True)
            outputs.remove([self.importances_file, *self.path.glob("overlays/*"), *self.path.glob("evaluation/**/*")])
        write_json(self.split_file, {"format_version": FORMAT_VERSION, **split})
        write_text(self.config_file, dump_config(config))
        outputs.adopt(self.own_files)
