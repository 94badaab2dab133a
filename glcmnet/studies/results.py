"""The results of a study's runs, and their paired statistics."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from glcmnet.runs.folder import RunFolder
from glcmnet.studies.intervals import mean_interval
from glcmnet.studies.plan import Plan, Trial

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
        gaps = np.subtract(values, others).reshape(-1, study.folds or 1)
        gap = (None,) * 3 if variant == plan.baseline else mean_interval(gaps)
        rows.append(
            {"condition": condition, "lighting": light, "variant": variant, "runs": len(own)}
            | {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1)) if len(own) > 1 else None}
            | dict(zip(["difference", "low", "high"], gap, strict=True))
            | {"seconds": float(np.mean([result.metrics["seconds"] for result in own]))}
            | {"stored_map_mb": float(np.mean([result.metrics["stored_map_bytes"] for result in own]) / 1e6)}
        )
    return rows


def run_rows(results: list[Result]) -> list[Row]:
    """Return a row for each run and lighting."""
    rows = []
    for result in results:
        trial = result.trial
        for light, scores in result.scores.items():
            rows.append(
                {"condition": trial.condition, "lighting": light, "variant": trial.variant}
                | {"seed": trial.config.seed, "fold": trial.config.data.fold}
                | {name: scores.get(name) for name in ("mean_iou", "mean_iou_by_image", "dice", "misclassification")}
                | {f"iou_{name}": value for name, value in scores["iou"].items()}
                | {name: result.metrics.get(name) for name in ("steps", "best_step", "seconds")}
                | {"run": result.folder.path.name}
            )
    return rows
