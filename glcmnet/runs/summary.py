"""What ``metrics.json`` says of how a run was made."""

import platform
from importlib.metadata import version
from typing import Any

import torch

import glcmnet

History = list[dict[str, Any]]
"""A row of the log for each round."""


def best_row(history: History) -> dict[str, Any]:
    """Return the round with the best validation score: the latest among equals, or without validation."""
    return max(reversed(history), key=lambda row: row.get("val_mean_iou", 0))


def machine(device: torch.device, processes: int = 1) -> dict[str, Any]:
    return {
        "hardware": {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "cpu": f"{torch.cpu.get_capabilities().get('cpu_name')} ({torch.backends.cpu.get_cpu_capability()})",
            "threads": torch.get_num_threads(),
            "processes": processes,
        },
        "versions": {"glcmnet": glcmnet.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "timm", "lightning", "numba", "numpy")},
    }
