"""Grey-level co-occurrence (GLCM) texture maps as a torch layer, and segmentation built on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glcmnet.kernels.statistics import Histogram, Mean, Moment
    from glcmnet.layer.features import FEATURES
    from glcmnet.layer.functional import glcm_features, glcm_matrix, quantize
    from glcmnet.layer.loss import GLCMLoss
    from glcmnet.layer.module import GLCM, GLCM3d
    from glcmnet.layer.options import polar_offsets
    from glcmnet.layer.regions import region_features
    from glcmnet.layer.user_features import register_feature
    from glcmnet.models.attach import add_glcm
    from glcmnet.models.block import TextureBlock
    from glcmnet.models.network import GLCMNet
    from glcmnet.runs.saving import save_run
    from glcmnet.runs.segmenter import load_run
    from glcmnet.runs.training import train
    from glcmnet.training.datamodule import SegmentationData
    from glcmnet.training.task import SegmentationTask

__version__ = "0.2.0"
__all__ = [
    "FEATURES",
    "GLCM",
    "GLCM3d",
    "GLCMLoss",
    "GLCMNet",
    "Histogram",
    "Mean",
    "Moment",
    "SegmentationData",
    "SegmentationTask",
    "TextureBlock",
    "add_glcm",
    "glcm_features",
    "glcm_matrix",
    "load_run",
    "polar_offsets",
    "quantize",
    "region_features",
    "register_feature",
    "save_run",
    "train",
]

# Names load on first use, so the layer does not pay for timm, nor `glcmnet --help` for torch.
_HOMES = {
    "FEATURES": "layer.features",
    "GLCM": "layer.module",
    "GLCM3d": "layer.module",
    "GLCMLoss": "layer.loss",
    "GLCMNet": "models.network",
    "Histogram": "kernels.statistics",
    "Mean": "kernels.statistics",
    "Moment": "kernels.statistics",
    "TextureBlock": "models.block",
    "add_glcm": "models.attach",
    "glcm_features": "layer.functional",
    "glcm_matrix": "layer.functional",
    "load_run": "runs.segmenter",
    "polar_offsets": "layer.options",
    "quantize": "layer.functional",
    "region_features": "layer.regions",
    "register_feature": "layer.user_features",
    "SegmentationData": "training.datamodule",
    "SegmentationTask": "training.task",
    "save_run": "runs.saving",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glcmnet' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"glcmnet.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
