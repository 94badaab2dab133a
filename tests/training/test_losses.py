import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, jaccard_score

from glcmnet.data.classes import IGNORED
from glcmnet.inference.scores import confusion, scores
from glcmnet.training.losses import LOSSES


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_ignored_pixels_change_nothing(loss):
    logits, labels = torch.randn(2, 3, 8, 8), torch.randint(0, 3, (2, 8, 8))
    labels[:, :3] = IGNORED
    assert loss(logits, labels).item() == pytest.approx(loss(logits[:, :, 3:], labels[:, 3:]).item())
    assert loss(logits, torch.full_like(labels, IGNORED)) == 0


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_false_positives_cost_on_an_all_background_batch(loss):
    logits, labels = torch.zeros(2, 2, 8, 8, requires_grad=True), torch.zeros(2, 8, 8, dtype=torch.long)
    loss(logits, labels).backward()
    assert (logits.grad[:, 1] > 0).all()
    assert 0 <= loss(logits + torch.tensor([20, 0])[:, None, None], labels) < 1e-5


def test_dice_follows_its_formula():
    logits, labels = torch.randn(2, 4, 5, 6, dtype=torch.float64), torch.randint(0, 3, (2, 5, 6))
    shares, each = logits.softmax(1).numpy(), []
    for k in range(4):  # class 3 is absent, and still counts
        guessed, true = shares[:, k], labels.numpy() == k
        each.append((2 * guessed[true].sum() + 1) / (guessed.sum() + true.sum() + 1))
    entropy = torch.nn.functional.cross_entropy(logits, labels).item()
    found = [LOSSES[name](logits, labels).item() for name in ("dice", "ce", "dice+ce")]
    assert found == pytest.approx([1 - np.mean(each), entropy, 1 - np.mean(each) + entropy])


def test_scores_equal_scikit_learns_and_leave_out_absent_classes():
    truth, predicted = torch.randint(0, 3, (2, 500), dtype=torch.uint8)
    truth[:50] = IGNORED
    pooled = confusion(truth[:100], predicted[:100], 4) + confusion(truth[100:], predicted[100:], 4)
    found, kept = scores(pooled.numpy(), "abcd"), (truth[50:], predicted[50:])
    assert found["mean_iou"] == pytest.approx(jaccard_score(*kept, average="macro"))
    assert found["dice"] == pytest.approx(f1_score(*kept, average="macro"))
    assert found["misclassification"] == pytest.approx(100 * np.mean(np.not_equal(*(part.numpy() for part in kept))))
    assert found["iou"]["d"] is None
