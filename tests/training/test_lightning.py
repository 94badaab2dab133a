"""The task and the data module under a stock Trainer, and training as a call."""

import math

import lightning as L
import numpy as np
import pytest
import torch
import toys
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from sklearn.metrics import jaccard_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from toys import blob, glcmnet

from glcmnet import GLCM, GLCMNet, SegmentationData, SegmentationTask, load_run, save_run, train
from glcmnet.console import UserError
from glcmnet.layer.features import KEYS
from glcmnet.runs.importing import import_named

pytestmark = pytest.mark.usefixtures("here")


def tensors(numbers):
    images, masks = zip(*(blob(number, 32, 32) for number in numbers), strict=True)
    return TensorDataset(
        torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255, torch.from_numpy(np.stack(masks) // 255)
    )


def network(*layers):
    return GLCMNet(2, list(layers or [GLCM(levels=8, learn_bins=True)]), pretrained=False, widths=(8, 8))


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    return L.Trainer(**quiet | {"enable_checkpointing": "callbacks" in options} | options)


def test_stock_callbacks_accumulation_and_checkpoints(here):
    task, val = SegmentationTask(network(), ["ground", "box"], lr=5e-3), tensors(range(20, 23))
    keep, stop = ModelCheckpoint(monitor="val_mean_iou", mode="max"), EarlyStopping("val_loss", 9, patience=3)
    fitter = trainer(max_epochs=30, accumulate_grad_batches=2, callbacks=[keep, stop], logger=True)
    fitter.fit(task, DataLoader(tensors(range(8)), 2), DataLoader(val, 2))
    assert (fitter.current_epoch, fitter.global_step) == (4, 8)
    assert {"train_loss", "val_loss", "val_mean_iou", "val_dice"} <= fitter.callback_metrics.keys()

    loaded = SegmentationTask.load_from_checkpoint(keep.best_model_path, weights_only=True).eval()
    predicted = loaded(val.tensors[0]).argmax(1)
    assert keep.best_model_score.item() == pytest.approx(
        jaccard_score(val.tensors[1].ravel(), predicted.ravel(), average="macro")
    )
    assert (loaded.classes, loaded.hparams.lr) == (["ground", "box"], 5e-3)


def test_any_module_a_loss_of_ones_own_and_dict_batches(here):
    seen = []

    def loss(logits, labels):
        seen.append(labels)
        return nn.functional.cross_entropy(logits, labels)

    samples = [{"image": image, "mask": mask[None].long() * -100} for image, mask in tensors(range(4))]
    task, fitter = SegmentationTask(toys.pointwise(2, 3), 2, loss, ignore_index=-100), trainer(max_epochs=1)
    fitter.fit(task, SegmentationData(train=samples, val=samples[:3], batch_size=2))
    assert seen[0].min() == -100
    assert task.scores["val"]["misclassification"] == pytest.approx(
        100 * np.mean(np.concatenate([task(own["image"][None]).argmax(1)[own["mask"] == 0] for own in samples[:3]]))
    )
    fitter.save_checkpoint("own.ckpt")
    again = SegmentationTask.load_from_checkpoint("own.ckpt", model=toys.pointwise(2, 3), weights_only=True)
    with pytest.raises(ValueError, match="pass loss="):
        trainer(max_epochs=1).fit(again, DataLoader(samples))

    save_run(task, "own")
    with pytest.raises(UserError, match="imports nothing"):
        load_run("own")
    run, image = load_run("own", "cpu", toys.pointwise), samples[0]["image"]
    torch.testing.assert_close(run.model.state_dict(), task.model.state_dict())
    np.testing.assert_allclose(
        run.probabilities(image.permute(1, 2, 0).numpy()), task(image[None])[0].softmax(0).detach(), atol=1e-5
    )


@pytest.mark.parametrize(
    ("scale", "message"), [(255, "divide 0/255 masks"), (2, "labels must be 0 to 1"), (1 / 255, "whole numbers")]
)
def test_labels_that_would_train_on_nothing_are_refused(scale, message):
    images, masks = tensors(range(2)).tensors
    with pytest.raises(ValueError, match=message):
        trainer(max_epochs=1).fit(
            SegmentationTask(toys.pointwise(2, 3), 2), DataLoader(TensorDataset(images, masks * scale))
        )


def test_a_folder_trains_as_the_command_does_and_saves_as_a_run(blobs, here):
    settings = {"train.validate_every": 2, "glcm.levels": 8, "glcm.learn_bins": True}
    metrics = toys.run(blobs, here / "command", settings)
    torch.manual_seed(0)
    model, fitter = network(), trainer(max_epochs=2)
    data = SegmentationData(blobs, crop=32, batch_size=4, glcm=list(model.front.texture.layers))
    fitter.fit(task := SegmentationTask(model, data.classes, "dice+ce"), data)
    torch.testing.assert_close(model.state_dict(), toys.weights(here / "command"), rtol=0, atol=0)
    [tested] = fitter.test(task, data, verbose=False)

    save_run(task, "mine")
    assert glcmnet("evaluate", "mine") == glcmnet("predict", "mine", blobs / "images/0.png", "--out", "out") == 0
    assert f'"mean_iou": {task.scores["test"]["mean_iou"]}' in (here / "mine/evaluation/test/metrics.json").read_text()
    assert tested["test_mean_iou"] == pytest.approx(task.scores["test"]["mean_iou"])
    assert metrics["steps"] == fitter.global_step
    with pytest.raises(UserError, match="overwrite=True"):
        save_run(task, "mine")


def test_a_checkpoint_remembers_its_folder_and_classes_are_matched_by_name(blobs):
    data = SegmentationData(blobs, crop=64, value_range=[50, 200])  # crops that reach past the image
    task = SegmentationTask(network(), data.classes, nn.CrossEntropyLoss())
    fitter = trainer(max_steps=1, precision="bf16-mixed", gradient_clip_val=1)
    fitter.fit(task, data)
    fitter.save_checkpoint("task.ckpt")
    loaded = SegmentationTask.load_from_checkpoint("task.ckpt", weights_only=True)
    run = load_run(save_run(loaded, "run", data={"classes": {"foreground": 9, "background": 0}}))
    assert list(run.config.data.classes.items()) == [("background", [0]), ("foreground", [9])]
    assert (run.config.data.value_range, len(run.folder.split()["test"])) == ((50, 200), 2)


def test_fine_tuning_does_not_test_on_what_the_earlier_run_trained_on(trained, blobs):
    split = train(toys.TINY, model={"init": trained}, data={"root": blobs, "split_seed": 3}, out="tuned").folder.split()
    assert split["train"] == load_run(trained).folder.split()["train"]


def test_a_network_that_no_config_could_describe_is_saved_whole():
    model = network(GLCM(levels=8, window=3), GLCM(levels=16, window=5, features=["mean"])).eval()
    save_run(SegmentationTask(model, 2), "run")
    images = torch.rand(1, 3, 20, 30)
    torch.testing.assert_close(load_run("run", "cpu").model(images), model(images))


def test_each_epoch_of_a_dataset_has_every_sample_in_a_new_order():
    loader = SegmentationData(train=TensorDataset(torch.arange(6), torch.arange(6)), batch_size=2).train_dataloader()
    first, second = (torch.cat([batch[0] for batch in loader]).tolist() for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(6))


def test_the_cosine_rates_and_weight_decay_follow_their_formulas():
    model, rates = nn.Sequential(GLCM(planes="learned", in_channels=3, features=["mean"]), nn.Conv2d(1, 2, 1)), []
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    task = SegmentationTask(
        model, 2, lambda logits, _: 0 * logits.sum(), 0.1, "sgd", 0, weight_decay=0.5, schedule="cosine"
    )
    watch = L.pytorch.callbacks.LambdaCallback(
        on_before_optimizer_step=lambda _, __, own: rates.append(own.param_groups[0]["lr"])
    )
    trainer(max_epochs=20, callbacks=[watch]).fit(task, DataLoader(tensors(range(2))))
    wanted = [0.1 * min(1, (step + 1) / 2) * math.cos(math.pi * step / 80) ** 2 for step in range(40)]
    assert rates == pytest.approx(wanted)
    for name, weight in model.named_parameters():
        torch.testing.assert_close(
            weight, before[name] * (1 if name.startswith("0.") else np.prod(1 - 0.5 * np.array(wanted)))
        )


def test_train_is_a_call_that_takes_callbacks_and_resumes_them(blobs):
    def call(epochs, **options):
        stop = EarlyStopping("val_mean_iou", min_delta=9, patience=3, mode="max")
        return train(toys.TINY, callbacks=[stop], data={"root": blobs}, train={"epochs": epochs}, out="run", **options)

    assert call(2).metrics["steps"] == 4
    run = call(9, resume=True)
    assert run.metrics["steps"] == call(9, resume=True).metrics["steps"] == 8
    assert run.predict(blobs / "images/0.png").shape == (40, 48)
    with pytest.raises(UserError, match="Did you mean 'glcm"):
        train(data={"root": blobs}, gclm={"source": "none"})


@pytest.mark.parametrize("classes", [None, {"water": 0, "land": 255}])
def test_fine_tuning_starts_from_the_earlier_weights_with_a_new_head_for_new_classes(trained, blobs, classes):
    still = {name: value for name, value in toys.TINY.items() if name.startswith("train")} | {"train.lr": 1e-12}
    run = train(still, model={"init": trained}, data={"root": blobs, "classes": classes, "crop": 32}, out="tuned")
    earlier = toys.weights(trained, "best")
    changed = {
        name for name, weight in run.model.named_parameters() if not torch.allclose(weight, earlier[name], atol=1e-6)
    }
    assert changed == ({"body.head.weight", "body.head.bias"} if classes else set())


def test_a_run_with_a_users_feature_says_what_to_register(blobs, here):
    module = "import glcmnet\nglcmnet.register_feature('cubed', table=lambda i, j, levels: abs(i - j) ** {})"
    (here / "mine.py").write_text(module.format(3))
    (here / "other.py").write_text(module.format(2))
    assert (
        glcmnet(
            "train", "--import", "mine", "--data.root", blobs, "--out", "run", *toys.flags({"glcm.features": ["cubed"]})
        )
        == 0
    )
    del KEYS["cubed"]
    with pytest.raises(UserError, match=r"register_feature\('cubed'"):
        load_run("run")
    import_named("other", "")
    with pytest.raises(UserError, match="another definition of 'cubed'"):
        load_run("run")
