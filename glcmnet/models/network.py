"""Our network: a timm encoder and a UNet++."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from torch import Tensor, nn
from torch.nn.functional import interpolate

from glcmnet.layer.module import GLCM
from glcmnet.layer.options import check_choice
from glcmnet.models.block import TextureBlock
from glcmnet.models.decoder import Merge, UNetPlusPlus
from glcmnet.models.encoder import Encoder
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.models.texture import Front, TextureMaps, per_channel
from glcmnet.models.widen import widen_convolution


class GLCMNet(SegmentationModel):
    """A segmentation network: a timm encoder and a UNet++ decoder, fed with the image and its GLCM maps.

    It normalises images itself, so give it plain ones. NaN pixels count as missing.

    Examples:
        >>> import torch
        >>> model = GLCMNet(2, GLCM(learn_bins=True), pretrained=False)
        >>> model(torch.rand(2, 3, 50, 70)).shape
        torch.Size([2, 2, 50, 70])

    Args:
        num_classes: the number of classes, each of which gets a logit. The background is one of them.
        glcm: the layer, several layers, or None for the same network without maps.
        encoder: the name of a timm model that gives feature maps at several scales, convolutional or not.
        pretrained: whether to download and start from timm's weights, or a local file of them.
        in_channels: the number of channels in an image.
        precomputed: take the image with its raw maps appended, in place of computing them. The ``state_dict``
            is the same either way.
        decoder: "unet++" for nested skip connections, or "unet" for plain ones.
        widths: the decoder's channels for each encoder stage, finest first. Fewer widths drop deep stages.
        deep_supervision: also train a head on each of the decoder's earlier nodes. In training, the method
            ``heads`` returns their logits after the main ones.
        new_filters: how the filters for the maps start, "zero" or "random". With "zero", the network starts
            as the one without maps.
        compress_maps: take sign(x)·ln(1 + |x|) of the maps before standardising them, against long tails.
        map_gain: the factor on the standardised maps. By default it is 1 / their number, so that many maps
            do not drown the image.
        maps_to_decoder: also feed the maps to the decoder's full-size block.
        stages: encoder stages, from 0, whose features pass through a ``TextureBlock`` on their way to the decoder.
        stage_options: keyword arguments for those blocks.

    Shape:
        (N, C, H, W) of any size, uint8 or floats in 0..1, to (N, num_classes, H, W).
    """

    def __init__(
        self,
        num_classes: int,
        glcm: GLCM | Sequence[GLCM] | None,
        *,
        encoder: str = "resnet18",
        pretrained: bool | str | Path = True,
        in_channels: int = 3,
        precomputed: bool = False,
        decoder: Literal["unet++", "unet"] = "unet++",
        widths: Sequence[int] = (16, 32, 64, 128, 256),
        deep_supervision: bool = False,
        new_filters: Literal["zero", "random"] = "zero",
        compress_maps: bool = True,
        map_gain: float | None = None,
        maps_to_decoder: bool = False,
        stages: Sequence[int] = (),
        stage_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_choice("decoder", decoder, ("unet++", "unet"))
        check_choice("new_filters", new_filters, ("zero", "random"))
        texture = None if glcm is None else TextureMaps(glcm, in_channels, compress_maps, map_gain)
        backbone = Encoder(encoder, pretrained, in_channels, len(widths))
        mean, std = (per_channel(backbone.module.pretrained_cfg[name], in_channels) for name in ("mean", "std"))
        channels = backbone.channels
        nodes = UNetPlusPlus(channels, widths[: len(channels)], nested=decoder == "unet++")
        body = EncoderDecoder(backbone, nodes, widths[0], in_channels, num_classes, deep_supervision)
        # What texture adds comes last, so that one seed gives every variant the same shared weights.
        if texture is not None:
            backbone.widen(len(texture.names), random=new_filters == "random")
            if maps_to_decoder:
                widen_convolution(body.refine, "0", len(texture.names), random=new_filters == "random")
                body.refine.widths[1] += len(texture.names)
        for stage in sorted(set(stages)):
            if stage not in range(len(channels)):
                raise ValueError(f"stages names {stage}, but {encoder!r} has stages 0 to {len(channels) - 1} here")
            body.stages[str(stage)] = TextureBlock(channels[stage], **stage_options or {})
        front = Front(texture, mean, std, precomputed)
        super().__init__(front, body, backbone.pyramid.multiple, backbone.pyramid.smallest)
        self._map_readers = {f"body.encoder.{stem}.weight": in_channels for stem in backbone.stems}
        self._map_readers["body.refine.0.weight"] = widths[0] + in_channels
        self._keywords = {
            "num_classes": num_classes,
            "encoder": encoder,
            "in_channels": in_channels,
            "precomputed": precomputed,
            "decoder": decoder,
            "widths": list(widths),
            "deep_supervision": deep_supervision,
            "new_filters": new_filters,
            "compress_maps": compress_maps,
            "map_gain": map_gain,
            "maps_to_decoder": maps_to_decoder,
            "stages": sorted(set(stages)),
            "stage_options": dict(stage_options or {}),
        }

    def description(self) -> dict[str, Any]:
        """Return, as plain values, what ``from_description`` needs to build a model that takes this one's weights."""
        layers = [layer.options.as_keywords() for layer in self.front.modules() if isinstance(layer, GLCM)]
        text = json.dumps({**self._keywords, "glcm": layers or None}, default=lambda array: array.tolist())
        return dict(json.loads(text))

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """Return a model with random weights. It downloads nothing."""
        layers = description["glcm"] and [GLCM(**keywords) for keywords in description["glcm"]]
        return cls(**{**description, "glcm": layers, "pretrained": False})

    def map_readers(self) -> dict[str, int]:
        return self._map_readers


class _Head(nn.Conv2d):
    """Logits from few channels. Adam moves each weight at one pace, too slow here, so the output has a gain."""

    GAIN = 4

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, 1)
        self.weight.data /= self.GAIN

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) * self.GAIN


class EncoderDecoder(nn.Module):
    def __init__(
        self, encoder: Encoder, decoder: UNetPlusPlus, width: int, in_channels: int, classes: int, deep: bool
    ) -> None:
        super().__init__()
        self.encoder, self.pyramid, self.decoder = encoder.module, encoder.pyramid, decoder
        # Encoders start at half size or less. One block over the image itself restores thin structures.
        self.refine = Merge([width, in_channels], width, coarse=0)
        self.head = _Head(width, classes)
        self.side_heads = nn.ModuleList(_Head(width, classes) for _ in range(deep * (decoder.outputs - 1)))
        self.stages = nn.ModuleDict()

    def forward(self, channels: Tensor) -> list[Tensor]:
        features = self.pyramid(self.encoder, channels)
        for stage, texture_block in self.stages.items():
            features[int(stage)] = texture_block(features[int(stage)])
        *earlier, last = self.decoder(features)
        logits = [self.head(self.refine([last, channels[:, : self.refine.widths[1]].to(last.dtype)]))]
        if self.training:
            size = channels.shape[2:]
            logits += [interpolate(head(node), size) for head, node in zip(self.side_heads, earlier, strict=False)]
        return logits
