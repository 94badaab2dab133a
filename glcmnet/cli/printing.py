"""Scores on the terminal."""

from typing import Any

from glcmnet.console import console


def print_scores(title: str, scores: dict[str, Any]) -> None:
    if scores["mean_iou"] is None:
        console.print(f"{title}: no labelled pixels")
        return
    console.print(
        f"{title}: mean IoU {scores['mean_iou']:.4f}, Dice {scores['dice']:.4f}, "
        f"misclassified {scores['misclassification']:.2f}%"
    )
    if scores.get("images", 0) > 1 and "mean_iou_by_image" in scores:
        console.print(f"  averaged over {scores['images']} images: mean IoU {scores['mean_iou_by_image']:.4f}")
    for name, iou in scores.get("iou", {}).items():
        console.print(f"  {name}: " + ("absent" if iou is None else f"IoU {iou:.4f}"))


def print_importances(shares: dict[str, float]) -> None:
    if shares:
        leading = ", ".join(f"{name} ({share:.1%})" for name, share in list(shares.items())[:5])
        console.print(f"The forest leans most on {leading}. importances.csv lists every feature.")
