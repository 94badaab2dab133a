"""The results of a study's runs, and their paired statistics."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from glcmnet.runs.folder import RunFolder
from glcmnet.studies.intervals import mean_interval
from glcmnet.studies.plan import METRICS, Plan, Trial

Row = dict[str, Any]


@dataclass(frozen=True)
class Result:
    trial: Trial
    folder: RunFolder
    metrics: dict[str, Any]
    scores: dict[str, dict[str, Any]]
    """By lighting; the images as they are have the name ''."""
    without_map: dict[str, dict[str, Any]]
    learned: dict[str, list[float]]
    training: dict[str, Any] | None = None
    """The scores of the training images."""


def points(scores: dict[str, Any], metric: str) -> float:
    """Return a score in percent."""
    return float(scores[metric] * (1 if metric == "misclassification" else 100))


def summary_rows(plan: Plan, results: list[Result]) -> list[Row]:
    """Return a row for each condition, lighting and variant."""
    study, rows = plan.study, []
    for condition, light, variant in product(study.conditions or [""], ["", *study.lighting], study.variants):
        own, baseline = (
            [result for result in results if (result.trial.condition, result.trial.variant) == (condition, name)]
            for name in (variant, plan.baseline)
        )
        values, others = ([points(result.scores[light], study.metric) for result in part] for part in (own, baseline))
        gap = _paired(values, others, plan, variant)
        rows.append(
            {"condition": condition, "lighting": light, "variant": variant, "runs": len(own)}
            | {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1)) if len(own) > 1 else None}
            | dict(zip(["difference", "low", "high"], gap, strict=True))
            | (_overfitting(own, baseline, light, plan, variant) if study.overfitting else {})
            | {"seconds": float(np.mean([result.metrics["seconds"] for result in own]))}
            | {"stored_map_mb": float(np.mean([result.metrics["stored_map_bytes"] for result in own]) / 1e6)}
        )
    return rows


def _paired(values: list[float], others: list[float], plan: Plan, variant: str) -> tuple[float | None, ...]:
    """Return the mean difference from the baseline's values, and the ends of its interval."""
    gaps = np.subtract(values, others).reshape(-1, plan.study.folds or 1)
    return (None,) * 3 if variant == plan.baseline else mean_interval(gaps)


def _overfitting(own: list[Result], baseline: list[Result], light: str, plan: Plan, variant: str) -> Row:
    metric = plan.study.metric
    better = -1 if metric == "misclassification" else 1
    values, others = (
        [better * (points(result.training or {}, metric) - points(result.scores[light], metric)) for result in part]
        for part in (own, baseline)
    )
    names = "overfit", "overfit_difference", "overfit_low", "overfit_high"
    return dict(zip(names, (float(np.mean(values)), *_paired(values, others, plan, variant)), strict=True))


def run_rows(results: list[Result]) -> list[Row]:
    """Return a row for each run and lighting."""
    rows = []
    for result in results:
        trial = result.trial
        for light, scores in result.scores.items():
            rows.append(
                {"condition": trial.condition, "lighting": light, "variant": trial.variant}
                | {"seed": trial.config.seed, "fold": trial.config.data.fold}
                | {name: scores.get(name) for name in METRICS}
                | {"val_mean_iou": (result.metrics.get("val") or {}).get("mean_iou")}
                | {f"training_{name}": result.training[name] for name in METRICS if result.training}
                | {f"iou_{name}": value for name, value in scores["iou"].items()}
                | {name: result.metrics.get(name) for name in ("steps", "best_step", "seconds")}
                | {"run": result.folder.path.name}
            )
    return rows
