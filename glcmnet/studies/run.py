"""Running what a study still lacks."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from glcmnet.console import UserError, console
from glcmnet.data.prepare import Prepared, prepare, read_data
from glcmnet.data.survey import Survey
from glcmnet.io.files import read_json, write_json
from glcmnet.runs.evaluate import score_items
from glcmnet.runs.folder import Busy, RunFolder
from glcmnet.runs.segmenter import Segmenter, load_run
from glcmnet.studies.plan import Plan, Study, Trial
from glcmnet.studies.probe import learned_values, score_in_light, score_without_each_map
from glcmnet.studies.results import Result
from glcmnet.training.resume import describe_split, outcome_settings
from glcmnet.training.run import train


def run_study(plan: Plan, part: slice = slice(None)) -> None:
    """Train and measure this part's runs. Once all parts are done, write the tables and the report."""
    surveys: dict[str, Survey] = {}
    runs = [(trial, _prepare(trial, plan.study, surveys)) for trial in plan.trials]
    for number, (trial, prepared) in list(enumerate(runs, 1))[part]:
        folder = RunFolder.of(prepared.config)
        try:
            if not folder.finished:
                console.print(f"Run {number} of {len(runs)}: {folder.path.name}")
                train(prepared, resume=True, test=False)
                folder.last.unlink(missing_ok=True)  # three times the model's size, and only for resuming
            _measure(trial, prepared, plan.study)
        except Busy:
            console.print(f"{folder.path.name} is running elsewhere")

    if waiting := sum(not RunFolder.of(prepared.config).finished for _, prepared in runs):
        console.print(f"{waiting} of {len(runs)} runs are left to other parts; the last to end writes the report")
        return
    from glcmnet.studies.report import write_report

    console.print(write_report(plan, [_measure(trial, prepared, plan.study) for trial, prepared in runs]))
    console.print(f"The report is {plan.out / 'report.html'}")


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def _prepare(trial: Trial, study: Study, surveys: dict[str, Survey]) -> Prepared:
    """Check a trial's data, and name its folder by its settings and data, so that no changed run is reused."""
    data = trial.config.data
    reading = data.model_dump_json(include={"root", "case", "classes", "ignore", "value_range", "bands"})
    surveys[reading] = surveys.get(reading) or read_data(data)
    prepared = prepare(trial.config, surveys[reading])
    prepared.survey.refuse_problems()
    if not prepared.split[study.split] and not (study.split == "val" and prepared.has_validation):
        raise UserError(
            f"variant {trial.variant!r} has no {study.split} images to score: raise data.{study.split}_fraction"
        )
    if trial.config.train.nodes > 1 or trial.config.train.devices not in ("auto", 1):
        raise UserError("a study gives each run one device: drop train.devices and train.nodes, and use --part")
    prepared.config.train.devices = 1
    digest = _digest([outcome_settings(prepared.config), describe_split(prepared.split)])
    prepared.config.out = Path(f"{trial.config.out}-{digest}")
    return prepared


def _measure(trial: Trial, prepared: Prepared, study: Study) -> Result:
    """Return a run's measurements, each made once and kept in its folder."""
    folder, items = RunFolder.of(prepared.config), prepared.split[study.split]
    metrics, kept = folder.metrics(), folder.path / "evaluation" / f"study-{study.split}"

    @cache
    def segmenter() -> Segmenter:
        return load_run(folder.path, architecture=prepared.config.model.architecture)

    def once(name: str, measure: Callable[[], Any]) -> Any:
        if not (path := kept / f"{name}.json").exists():
            write_json(path, measure())
        return read_json(path)

    if not items:  # textures validate on mosaics, which only training draws
        if study.lighting:
            raise UserError("lighting needs images to score, and textures/ has no validation images: drop it")
        return Result(trial, folder, metrics, {"": metrics["val"] | {"iou": {}}}, {}, learned_values(segmenter()))
    scores = {"": once("scores", lambda: score_items(segmenter(), items, kept))}
    for name, light in study.lighting.items():
        scores[name] = once(f"light-{_digest(light.model_dump())}", lambda: score_in_light(segmenter(), items, light))  # noqa: B023
    relies = trial.repeat < study.reliance_runs
    without_map = once("without-map", lambda: score_without_each_map(segmenter(), items)) if relies else {}
    return Result(trial, folder, metrics, scores, without_map, once("learned", lambda: learned_values(segmenter())))
