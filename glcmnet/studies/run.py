"""Running what a study still lacks."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from glcmnet.console import UserError, console
from glcmnet.data.inventory import Inventory, take_inventory
from glcmnet.data.split import describe_split
from glcmnet.io.files import read_json, write_json
from glcmnet.io.outputs import Outputs
from glcmnet.layer.features import is_built_in
from glcmnet.layer.user_features import fingerprint
from glcmnet.runs.config.loading import ADDED_IN_FORMAT_2
from glcmnet.runs.evaluate import score_examples
from glcmnet.runs.folder import Busy, RunFolder
from glcmnet.runs.importing import import_named
from glcmnet.runs.planning import RunPlan, plan_run
from glcmnet.runs.resuming import outcome_settings
from glcmnet.runs.segmenter import Segmenter, load_run
from glcmnet.runs.training import run_training
from glcmnet.studies.plan import Plan, Study, Trial
from glcmnet.studies.probe import learned_values, score_in_light, score_without_each_map
from glcmnet.studies.report import claim_report, write_report
from glcmnet.studies.results import Result


def run_study(
    plan: Plan, part: slice = slice(None), overwrite: bool = False, jobs: int = 1, modules: Sequence[str] = ()
) -> None:
    """Train and measure this part's runs. Once all parts are done, write the tables and the report.

    Several ``jobs`` train at once, each in a process of its own that imports the user's ``modules``.
    """
    outputs, inventories = claim_report(plan.out, overwrite), dict[str, Inventory]()
    runs = [(trial, _prepare(trial, plan.study, inventories)) for trial in plan.trials]
    tasks = [(f"Run {number} of {len(runs)}", *run, plan.study) for number, run in enumerate(runs, 1)][part]
    if jobs == 1:
        for task in tasks:
            _complete(*task)
    else:
        Parallel(jobs, batch_size=1, max_nbytes=None)(delayed(_job)(Path.cwd(), modules, *task) for task in tasks)

    if waiting := sum(not RunFolder.of(prepared.config).finished for _, prepared in runs):
        console.print(f"{waiting} of {len(runs)} runs are left to other parts; the last to end writes the report")
        return
    console.print(write_report(plan, [_measure(trial, prepared, plan.study) for trial, prepared in runs], outputs))
    console.print(f"The report is {plan.out / 'report.html'}")


def _job(place: Path, modules: Sequence[str], title: str, trial: Trial, prepared: RunPlan, study: Study) -> None:
    os.chdir(place)  # joblib keeps its processes from one study to the next
    os.environ["TTY_COMPATIBLE"] = "0"  # or rich would draw the jobs' progress bars over each other
    for module in modules:
        import_named(module.removesuffix(".py"), "--import")
    prepared.config.train.workers = prepared.config.train.workers or 0  # the jobs fill the cores
    _complete(title, trial, prepared, study)


def _complete(title: str, trial: Trial, prepared: RunPlan, study: Study) -> None:
    folder = RunFolder.of(prepared.config)
    try:
        if not folder.finished:
            console.print(f"{title}: {folder.path.name}")
            run_training(prepared, resume=True, test=False)
            folder.last.unlink(missing_ok=True)  # three times the model's size, and only for resuming
        _measure(trial, prepared, study)
    except Busy:
        console.print(f"{folder.path.name} is running elsewhere")


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def _prepare(trial: Trial, study: Study, inventories: dict[str, Inventory]) -> RunPlan:
    """Check a trial's data, and name its folder by its settings and data, so that no changed run is reused."""
    data = trial.config.data
    reading = data.model_dump_json(include={"root", "images", "masks", "case", "classes", "ignore", "bands", "split"})
    reading += str(data.split and (data.fold, data.folds))
    inventories[reading] = inventories.get(reading) or take_inventory(data)
    prepared = plan_run(trial.config, inventory=inventories[reading])
    config, dataset = prepared.config, prepared.dataset
    if not dataset.split[study.split] and not (study.split == "val" and dataset.has_validation):
        raise UserError(
            f"variant {trial.variant!r} has no {study.split} images to score: raise data.{study.split}_fraction"
        )
    if study.overfitting and dataset.is_textures:
        raise UserError("overfitting needs training images to score, and textures/ has only mosaics: drop it")
    if config.train.nodes > 1 or config.train.devices not in ("auto", 1):
        raise UserError("a study gives each run one device: drop train.devices and train.nodes, and use --part")
    config.train.devices = 1
    # Spelt as format 1 spelt it wherever that can say it, so that a study keeps the runs that it has.
    settings = {
        name: value for name, value in outcome_settings(config).items() if ADDED_IN_FORMAT_2.get(name, ...) != value
    }
    if config.model.init:
        with RunFolder(config.model.init).best.open("rb") as weights:
            settings["model.init"] = hashlib.file_digest(weights, "sha256").hexdigest()
    if own := [name for name in config.glcm.features if not is_built_in(name)]:
        settings["features"] = [fingerprint(name, config.glcm.levels) for name in own]
    config.out = Path(
        f"{trial.config.out}-{_digest([settings | {'format_version': 1}, describe_split(dataset.split)])}"
    )
    return prepared


def _measure(trial: Trial, prepared: RunPlan, study: Study) -> Result:
    """Return a run's measurements, each made once and kept in its folder."""
    folder, scored = RunFolder.of(prepared.config), (prepared.dataset.split[study.split], prepared.dataset.reader)
    metrics, kept = folder.metrics(), folder.path / "evaluation" / f"study-{study.split}"
    outputs = Outputs(home=kept)

    @cache
    def segmenter() -> Segmenter:
        return load_run(folder.path, architecture=prepared.config.model.architecture)

    def once(name: str, measure: Callable[[], Any]) -> Any:
        name += "-by-image" * (study.metric == "mean_iou_by_image")  # which the kept scores of format 1 lack
        if not (path := kept / f"{name}.json").exists():
            with outputs.writing(path) as partial:
                write_json(partial, measure())
        return read_json(path)

    if not scored[0]:  # textures validate on mosaics, which only training draws
        if study.lighting:
            raise UserError("lighting needs images to score, and textures/ has no validation images: drop it")
        return Result(trial, folder, metrics, {"": metrics["val"] | {"iou": {}}}, {}, learned_values(segmenter()))
    scores = {"": once("scores", lambda: score_examples(segmenter(), *scored, (kept, outputs)))}
    for name, light in study.lighting.items():
        scores[name] = once(f"light-{_digest(light.model_dump())}", lambda: score_in_light(segmenter(), *scored, light))  # noqa: B023
    relies = trial.repeat < study.reliance_runs
    without_map = once("without-map", lambda: score_without_each_map(segmenter(), *scored)) if relies else {}
    learned, seen = once("learned", lambda: learned_values(segmenter())), prepared.dataset.split["train"]
    training = once("training", lambda: score_examples(segmenter(), seen, scored[1])) if study.overfitting else None
    return Result(trial, folder, metrics, scores, without_map, learned, training)
