import csv
import json
import re
import shutil
from functools import partial
from itertools import product

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import toys
import yaml
from scipy import stats
from toys import REPOSITORY, flags, glcmnet

from glcmnet.data.dataset import load_dataset
from glcmnet.runs.config.reading import read_yaml
from glcmnet.studies import run as runner
from glcmnet.studies.intervals import mean_interval
from glcmnet.studies.plan import load_study

HOSTILE = "=<script>$\\x$|"
STUDY = {
    "base": "base.yaml",
    "seeds": [3, 4, 5],
    "lighting": {"dim": {"gain": 0.3}},
    "variants": {"RGB": {"glcm.source": "none"}, HOSTILE: {"glcm": {"learn_bins": True, "planes": "learned"}}},
}


@pytest.fixture
def study(here, blobs):
    shutil.copytree(blobs, "data")
    (here / "base.yaml").write_text(yaml.safe_dump(toys.TINY | {"data.root": "data", "train.epochs": 1}))

    def write(**changes):
        (here / "study.yaml").write_text(yaml.safe_dump(STUDY | changes, sort_keys=False))
        return "study.yaml"

    return write


@pytest.fixture
def trainings(monkeypatch):
    started, train = [], runner.run_training
    monkeypatch.setattr(runner, "run_training", lambda job, **options: started.append(job) or train(job, **options))
    return started


def rows(path):
    return list(csv.DictReader(path.open(encoding="utf-8")))


def test_parts_add_up_to_a_paired_report(here, study, trainings):
    out = here / "runs/study"
    assert glcmnet("compare", study(), "--part", "1/2") == 0
    assert not (out / "report.html").exists()
    assert glcmnet("compare", study(), "--part", "0/2") == 0
    assert glcmnet("compare", study()) == 0
    assert len(trainings) == 6

    scores = np.array([100 * float(row["mean_iou"]) for row in rows(out / "runs.csv") if not row["lighting"]])
    wanted = stats.ttest_rel(scores[1::2], scores[::2]).confidence_interval()
    _, plain, _, dim = rows(out / "results.csv")
    assert [float(plain[name]) for name in ("low", "high")] == pytest.approx(list(wanted))
    assert (plain["variant"], dim["lighting"]) == (f"'{HOSTILE}", "dim")
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in report + (out / "results.md").read_text(encoding="utf-8")
    assert all(source.startswith("data:") for source in re.findall(r'src="(.*?)"', report))
    assert all(title in report for title in ("Predictions", "What the layer learned", "relies on"))

    assert glcmnet("compare", study(), "--baseline", HOSTILE) == 0
    turned = rows(out / "results.csv")[0]
    assert [-float(turned[name]) for name in ("high", "low")] == pytest.approx(list(wanted))
    assert len(trainings) == 6


@pytest.mark.parametrize(("seeds", "folds"), [(5, 5), (3, 6), (1, 5)])
@pytest.mark.parametrize("spreads", [(0, 0, 1), (0, 1, 1), (1, 3, 1), (1, 1, 0.1)], ids=str)
def test_intervals_cover_the_truth_and_are_not_idly_wide(seeds, folds, spreads):
    random, spreads = np.random.default_rng(0), (spreads[0] * (seeds > 1), *spreads[1:])
    shapes = [(seeds, 1), (1, folds), (seeds, folds)]
    gaps = sum(random.normal(0, spread, (1000, *shape)) for spread, shape in zip(spreads, shapes, strict=True))
    _, low, high = np.array([mean_interval(study) for study in gaps]).T
    assert np.mean((low < 0) & (high > 0)) > 0.93
    assert np.median(high - low) / 2 < 3.5 * gaps.mean((1, 2)).std()


def test_forests_are_compared_over_seeds_and_folds(here, study):
    base = {"data.root": "data", "model": {"architecture": "forest", "arguments": {"trees": 3}}, "glcm.window": 7}
    small = {"base": base, "seeds": 2, "folds": 2, "lighting": {}, "reliance_runs": 0}
    assert glcmnet("compare", study(variants={"filters": {"glcm.source": "none"}, "maps": {}}, **small)) == 0
    scores = {
        (row["variant"], row["seed"], row["fold"]): float(row["mean_iou"]) for row in rows(here / "runs/study/runs.csv")
    }
    gaps = 100 * np.array(
        [[scores["maps", seed, fold] - scores["filters", seed, fold] for fold in "01"] for seed in "01"]
    )
    assert float(rows(here / "runs/study/results.csv")[1]["high"]) == pytest.approx(mean_interval(gaps)[2])


def test_jobs_give_the_scores_of_one_process_and_overfitting_is_the_gap_to_training(here, study, fails):
    base = {"data.root": "data", "model": {"architecture": "forest", "arguments": {"trees": 3}}, "glcm.window": 7}
    variants = {"filters": {"glcm.source": "none"}, "maps": {}}
    file = study(base=base, seeds=1, lighting={}, reliance_runs=0, overfitting=True, variants=variants)
    assert glcmnet("compare", file, "--out", "one") == glcmnet("compare", file, "--out", "two", "--jobs", 2) == 0
    one, two = ([row | {"seconds": 0} for row in rows(here / name / "runs.csv")] for name in ("one", "two"))
    assert one == two
    assert glcmnet("evaluate", here / "one/runs" / one[1]["run"], "--split", "train", "--out", "train") == 0
    gap = read_yaml(here / "train/metrics.json")["train"]["mean_iou"] - float(one[1]["mean_iou"])
    assert float(rows(here / "one/results.csv")[1]["overfit"]) == pytest.approx(100 * gap)
    assert (
        float(one[1]["val_mean_iou"])
        == read_yaml(here / "one/runs" / one[1]["run"] / "metrics.json")["val"]["mean_iou"]
    )

    errors = study(**read_yaml(here / file) | {"metric": "misclassification"})
    assert glcmnet("compare", errors, "--out", "one") == 0
    gap = float(one[1]["misclassification"]) - float(one[1]["training_misclassification"])
    assert float(rows(here / "one/results.csv")[1]["overfit"]) == pytest.approx(gap) != 0
    assert "lower is better" in (here / "one/report.html").read_text(encoding="utf-8")
    assert "--jobs 0" in fails("compare", file, "--jobs", 0)


def test_only_runs_whose_settings_or_data_changed_are_redone(here, study, trainings):
    small = {"seeds": 1, "lighting": {}, "split": "val", "reliance_runs": 0}
    for levels, total in [(8, 2), (16, 3), (8, 3)]:
        assert glcmnet("compare", study(variants={"a": None, "b": {"glcm.levels": levels}}, **small)) == 0
        assert len(trainings) == total
    toys.save(here / "data/masks/3.png", toys.blob(4)[1])
    assert glcmnet("compare", "study.yaml") == 0
    assert len(trainings) == 5
    assert not list(here.glob("runs/study/runs/*/evaluation/study-test"))


def test_folds_and_conditions_multiply(here, study):
    plan = load_study(here / study(folds=2, conditions={"few": {"data.train_images": 2}, "all": {}}))
    assert len({trial.config.out for trial in plan.trials}) == 3 * 2 * 2 * 2
    assert {(t.config.seed, t.config.data.fold) for t in plan.trials if t.repeat == 3} == {(4, 1)}


@pytest.mark.parametrize("whole", [False, True])
def test_a_study_visits_the_folds_as_their_file_numbers_them(here, study, fails, capsys, whole):
    folds = {str(number): {"test": [str(number)]} if whole else [str(number)] for number in (3, 1, 2)}
    (here / "folds.json").write_text(json.dumps(folds))
    small = {"overrides": {"data.split": "folds.json"}, "seeds": 1, "variants": {"a": {}}}
    for count, is_noted in [(3, False), (2, True)]:
        trials = load_study(here / study(folds=count, **small)).trials
        tested = [one.name for trial in trials for one in load_dataset(trial.config.data).split["test"]]
        assert tested == [f"images/{number + 1}.png" for number in range(count)]
        assert ("only the first 2 of the 3 folds" in capsys.readouterr().err) == is_noted
    assert "only 3 of the 4 folds" in fails("compare", study(folds=4, **small))


def test_folds_need_a_split_file_that_can_vary(here, study, fails):
    (here / "fixed.json").write_text('{"test": ["1"]}')
    assert "declares its own" in fails("compare", study(folds=2, overrides={"data.split": "fixed.json"}))
    (here / "fixed.json").write_text('{"val": ["1"]}')
    beyond = {"data.root": "data", "data.split": "fixed.json", "data.folds": 2, "data.fold": 2}
    assert "more than 2" in fails("check", *flags(beyond))


def test_the_grid_is_the_papers_36_runs(here):
    plan = load_study(REPOSITORY / "experiments/randen/grid.yaml", {"data.root": here})
    configs = [trial.config for trial in plan.trials]
    runs = [(c.train.optimizer, c.train.epochs, c.model.arguments.get("layers", 15), c.seed) for c in configs]
    grid = product(["adam", "sgd", "rmsprop"], [10, 20, 50, 100], [(15, 0), (20, 0), (20, 1)])
    assert sorted(runs) == sorted((optimizer, epochs, *net) for optimizer, epochs, net in grid)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 3}, "Did you mean 'seeds'"),
        ({"baseline": "rgb"}, "not a variant"),
        ({"seed_shifts": {"rgb": 1}}, "not a variant"),
        ({"seeds": [1, 1]}, "twice"),
        ({"variants": {"a": {}, "b": {"glcm.level": 3}}}, "variant 'b': unknown key"),
        ({"overrides": {"data.test_fraction": 0}}, "no test images"),
    ],
)
def test_mistakes_stop_a_study_before_any_run(study, fails, trainings, changes, message):
    assert message in fails("compare", study(**changes))
    assert not trainings


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("experiments/*/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_every_shipped_config_runs(here, monkeypatch, path):
    monkeypatch.syspath_prepend(REPOSITORY)
    monkeypatch.setattr(smp, "UnetPlusPlus", partial(smp.UnetPlusPlus, encoder_weights=None))
    toys.write_blobs(here / "data", range(6))
    if path.parent.name == "dubai" or "#8429F6" in path.read_text():
        for mask in here.glob("data/masks/*"):
            toys.save(mask, np.uint8([[0x84, 0x29, 0xF6], [0xE2, 0xA9, 0x29]])[toys.blob(int(mask.stem))[1] // 255])
    if "folds.json" in path.read_text():
        (here / "data/folds.json").write_text('{"0": ["0"], "1": ["1"], "2": ["2"], "3": ["3"], "4": ["4"]}')
    root = toys.write_textures(here / "textures") if path.parent.name == "randen" else "data"
    tiny = {"data.root": root, "out": "out", "train.steps": 1, "train.batch_size": 2}
    tiny |= {"data.resize": [32, 32]} if path.parent.name == "paper" else {}
    settings = read_yaml(path)
    if "variants" not in settings:
        assert glcmnet("train", path, *flags(tiny)) == 0
        assert (here / "out/metrics.json").exists()
        return
    # One seed, and the last condition only; the plan of the whole study is still checked.
    assert load_study(path, tiny).trials
    short = {"seeds": 1, "reliance_runs": 0, "folds": settings.get("folds") and 2}
    short |= {"base": str(path.parent / settings["base"])} if isinstance(settings.get("base"), str) else {}
    short["conditions"] = dict(list(settings.get("conditions", {}).items())[-1:])
    (here / "study.yaml").write_text(yaml.safe_dump(settings | short, sort_keys=False))
    assert glcmnet("compare", "study.yaml", *flags(tiny)) == 0
    assert {row["variant"] for row in rows(here / "out/results.csv")} == set(settings["variants"])
