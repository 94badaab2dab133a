"""A study's tables, and its self-contained HTML report."""

import base64
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from glcmnet.console import UserError
from glcmnet.io.files import read_json, write_csv, write_json, write_text
from glcmnet.io.outputs import Outputs
from glcmnet.runs.config.loading import dump_config
from glcmnet.studies import plots
from glcmnet.studies.plan import Plan
from glcmnet.studies.results import Result, run_rows, summary_rows
from glcmnet.studies.tables import markdown, summary_cells

_EXAMPLES = 3
_FILES = ("results.csv", "runs.csv", "machine.json", "results.md", "report.html")


def claim_report(out: Path, overwrite: bool) -> Outputs:
    """Return the guard for a study's own files, having checked that they may be written."""
    outputs, paths = Outputs(overwrite), [out / name for name in _FILES]
    with suppress(UserError, OSError, LookupError, TypeError):
        if read_json(out / "machine.json")["versions"]["glcmnet"] == "0.1.0":  # which kept no ledger
            outputs.adopt(paths, paths[-1])
    outputs.claim(*paths)
    return outputs


def write_report(plan: Plan, results: list[Result], outputs: Outputs) -> str:
    """Write the study's files, and return its table as Markdown."""
    rows = summary_rows(plan, results)
    cells = summary_cells(plan, rows)
    machine = {name: results[0].metrics[name] for name in ("hardware", "precision", "versions")}

    sections = []
    for condition in plan.study.conditions or [""]:
        own = [result for result in results if result.trial.condition == condition]
        by_variant = {name: [result for result in own if result.trial.variant == name] for name in plan.study.variants}
        sections.append(
            {
                "name": condition,
                "curves": _plot(plots.training_curves(by_variant)),
                "learned": _plot(plots.learned(by_variant)),
                "reliance": _plot(plots.reliance(by_variant, plan.study.metric)),
                "examples": _examples({name: runs[0] for name, runs in by_variant.items()}, plan.study.split),
                "configs": {name: dump_config(runs[0].folder.config()) for name, runs in by_variant.items()},
            }
        )
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    gaps = _plot(plots.differences(rows, plan.baseline))
    page = template.render(plan=plan, cells=cells, gaps=gaps, sections=sections, **machine)
    contents: list[tuple[Any, Any]] = [(write_csv, rows), (write_csv, run_rows(results)), (write_json, machine)]
    for name, (write, content) in zip(
        _FILES, [*contents, (write_text, markdown(cells)), (write_text, page)], strict=True
    ):
        with outputs.writing(plan.out / name) as partial:
            write(partial, content)
    return markdown(cells)


def _embedded(save: Any, kind: str) -> str:
    buffer = io.BytesIO()
    save(buffer, format=kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _plot(figure: Figure | None) -> str | None:
    return _embedded(figure.savefig, "png") if figure else None


def _examples(results: dict[str, Result], split: str) -> dict[str, list[tuple[str, str]]]:
    """Return, for a few images that all variants scored, the image, its truth and each prediction."""
    folders = {
        name: result.folder.path / "evaluation" / f"study-{split}" / "overlays" for name, result in results.items()
    }
    shared = set.intersection(*({path.name for path in folder.glob("[!.]*.png")} for folder in folders.values()))

    def panel(path: Path, number: int) -> str:
        picture = Image.fromarray(
            np.hsplit(np.asarray(Image.open(path)), 4)[number]
        )  # as overlays.comparison joins them
        picture.thumbnail((480, 480))
        return _embedded(picture.save, "jpeg")

    first = next(iter(folders.values()))
    return {
        file.removesuffix(".png"): [
            *((title, panel(first / file, number)) for number, title in enumerate(["image", "truth"])),
            *((name, panel(folder / file, 2)) for name, folder in folders.items()),
        ]
        for file in sorted(shared)[:_EXAMPLES]
    }
