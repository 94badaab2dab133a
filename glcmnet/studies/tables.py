"""A study's summary as text cells, for Markdown and HTML."""

import re

from glcmnet.studies.plan import Plan
from glcmnet.studies.results import Row

METRIC_NAMES = {
    "mean_iou": "mean IoU",
    "mean_iou_by_image": "mean IoU by image",
    "dice": "Dice",
    "misclassification": "misclassified",
}


def summary_cells(plan: Plan, rows: list[Row]) -> list[list[str]]:
    """Return the header and then each row."""
    labels = [name for name in ("condition", "lighting", "variant") if any(row[name] for row in rows)]
    score = f"{plan.study.split} {METRIC_NAMES[plan.study.metric]}, % ± sd"
    paired = [f"minus {plan.baseline}", "95% interval"]
    overfit = ["overfitting", f"overfitting minus {plan.baseline}", "its 95% interval"] * plan.study.overfitting
    lines = [[*labels, "runs", score, *paired, *overfit, "training, s", "stored maps, MB"]]
    for row in rows:
        spread = "" if row["sd"] is None else f" ± {row['sd']:.2f}"
        cells = [str(row["runs"]), f"{row['mean']:.2f}{spread}", *_difference(row)]
        cells += [f"{row['overfit']:+.2f}", *_difference(row, "overfit_")] if overfit else []
        costs = f"{row['seconds']:.0f}", f"{row['stored_map_mb']:.0f}"
        lines.append([*(row[name] or "unchanged" for name in labels), *cells, *costs])
    return lines


def _difference(row: Row, prefix: str = "") -> tuple[str, str]:
    gap, low, high = (row[prefix + name] for name in ("difference", "low", "high"))
    return "" if gap is None else f"{gap:+.2f}", "" if low is None else f"{low:+.2f} to {high:+.2f}"


def markdown(cells: list[list[str]]) -> str:
    def literal(text: str) -> str:
        return re.sub(r"[\\|`*\[\]]|\b_|_\b", r"\\\g<0>", " ".join(text.split())).replace("<", "&lt;")

    header, *body = ([literal(cell) for cell in line] for line in cells)
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *body])
