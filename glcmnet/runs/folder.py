"""The files of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from glcmnet.config.loading import load_config
from glcmnet.config.schema import Config
from glcmnet.console import UserError
from glcmnet.io.files import PARTIAL, read_json


class Busy(UserError):
    """Another process is writing the run."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, config: Config) -> "RunFolder":
        if config.out is not None:
            return cls(config.out)
        root = config.data.existing_root().resolve()
        name = root.name if root.is_dir() else f"{root.stem}-{config.data.case}"
        return cls(Path("runs") / f"{name}-{config.glcm.source}-seed{config.seed}")

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def split_file(self) -> Path:
        return self.path / "split.json"

    @property
    def metrics_file(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.path / "metrics.json"

    @property
    def log_file(self) -> Path:
        return self.path / "log.csv"

    @property
    def best(self) -> Path:
        return self.path / "checkpoints" / "best.pt"

    @property
    def last(self) -> Path:
        return self.path / "checkpoints" / "last.pt"

    @property
    def started(self) -> bool:
        return self.split_file.is_file()

    @property
    def finished(self) -> bool:
        return self.started and self.metrics_file.is_file()

    def config(self) -> Config:
        if not self.config_file.is_file():
            raise UserError(
                f"{self.path} is not a run folder: give the folder that `train` wrote, with its config.yaml"
            )
        return load_config(self.config_file)

    def metrics(self) -> dict[str, Any]:
        metrics: dict[str, Any] = read_json(self.metrics_file)
        return metrics

    def check_free(self, resume: bool, overwrite: bool) -> None:
        """Refuse to write over a run, unless asked to, or over files that are not a run's."""
        if self.path.is_file():
            raise UserError(f"out: {self.path} is a file: name a folder")
        if self.started and not (resume or overwrite):
            state = "a finished run" if self.finished else "an unfinished run, which --resume continues"
            raise UserError(f"{self.path} holds {state}: choose another --out, or replace it with --overwrite")
        if not self.started and (foreign := [path for path in self._outputs() if path.exists()]):
            raise UserError(f"{foreign[0]} exists and is not part of a run: choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise Busy(f"another process is training {self.path}: wait for it, or choose another --out") from None
        try:
            for leftover in self.path.rglob(f"{PARTIAL}*"):
                if "evaluation" not in leftover.relative_to(self.path).parts:  # scoring takes no lock
                    leftover.unlink()
            yield
        finally:
            lock.release()

    def clear(self) -> None:
        """Remove what a run wrote, and nothing else."""
        for path in [*self._outputs(), *self.path.glob("overlays/*.png"), *self.path.glob("evaluation/*/**/*.*")]:
            path.unlink(missing_ok=True)

    def _outputs(self) -> list[Path]:
        return [self.metrics_file, self.last, self.best, self.log_file, self.path / "curves.png", self.config_file]
