"""The plots of a study's report. Each takes one condition's results, by variant."""

import csv

import numpy as np
from matplotlib.figure import Figure

from glcmnet.plots.figures import curves, literal
from glcmnet.studies.results import Result, Row, points

ByVariant = dict[str, list[Result]]


def differences(rows: list[Row], baseline: str) -> Figure | None:
    rows = [row for row in rows if row["difference"] is not None]
    if not rows:
        return None
    figure = Figure((10, 1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    gaps = [row["difference"] for row in rows]
    reaches = [row["high"] - row["difference"] if row["high"] is not None else 0 for row in rows]
    axes.errorbar(gaps, range(len(rows)), xerr=reaches, fmt="o", capsize=3)
    names = (", ".join(filter(None, [row["condition"], row["lighting"], row["variant"]])) for row in rows)
    axes.set_yticks(range(len(rows)), map(literal, names))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=literal(f"points above {baseline}, with 95% intervals"))
    axes.axvline(0, color="grey")
    return figure


def training_curves(results: ByVariant) -> Figure | None:
    def history(result: Result) -> list[Row]:
        with result.folder.log_file.open(encoding="utf-8") as file:
            return [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(file)]

    logged = {name: own for name, own in results.items() if own[0].folder.log_file.exists()}  # a forest has no log
    return curves({name: [history(result) for result in own] for name, own in logged.items()}) if logged else None


def learned(results: ByVariant) -> Figure | None:
    learners = {name: [result.learned for result in own] for name, own in results.items() if own[0].learned}
    if not learners:
        return None
    figure = Figure((10, 2.8 * len(learners)), layout="constrained")
    for (edges, mix), (name, runs) in zip(
        figure.subplots(len(learners), 2, squeeze=False), learners.items(), strict=True
    ):
        for run in runs:
            if "edges" in run:
                uniform = np.linspace(0, 1, len(run["edges"]))
                edges.plot(uniform, (run["edges"] - uniform) * (len(uniform) - 1), ".-", linewidth=1)
            if "mix" in run:
                mix.plot(run["mix"], "o", alpha=0.7)
                mix.set_xticks(range(len(run["mix"])))
        edges.set(title=literal(f"{name}: bin edges"), xlabel="grey value at the start", ylabel="moved by, in bins")
        mix.set(title=literal(f"{name}: grey mix"), xlabel="channel", ylabel="weight")
        for axes, part in [(edges, "edges"), (mix, "mix")]:
            axes.set_visible(part in runs[0])
            axes.grid(alpha=0.3)
    return figure


def reliance(results: ByVariant, metric: str) -> Figure | None:
    measured = {name: [result for result in own if result.without_map] for name, own in results.items()}
    measured = {name: own for name, own in measured.items() if own}
    if not measured:
        return None
    most, sign = max(len(own[0].without_map) for own in measured.values()), -1 if metric == "misclassification" else 1
    columns = min(3, len(measured))
    rows = -(-len(measured) // columns)
    figure = Figure((10, rows * (1 + 0.22 * most)), layout="constrained")
    for number, (name, own) in enumerate(measured.items(), 1):
        maps = list(own[0].without_map)
        lost = [[points(run.scores[""], metric) - points(run.without_map[m], metric) for m in maps] for run in own]
        axes = figure.add_subplot(rows, columns, number)
        axes.barh(range(len(maps)), sign * np.mean(lost, axis=0), tick_label=maps)
        axes.set(title=literal(name), xlabel="points lost", ylim=(len(maps) - 0.5, -0.5))
    return figure
