"""segmentation_models.pytorch's UNet++ as a ``model.architecture``."""

from glcmnet.console import require_extra


def unet_plus_plus(num_classes, in_channels):
    require_extra("benchmarks", "segmentation_models_pytorch")
    import segmentation_models_pytorch as smp

    return smp.UnetPlusPlus("tu-resnet18", in_channels=in_channels, classes=num_classes)  # timm's weights, as ours
