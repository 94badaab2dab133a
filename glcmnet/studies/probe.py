"""What a study measures on a finished run."""

from functools import partial
from typing import Any

import torch

from glcmnet.data.examples import Example, ExampleReader
from glcmnet.data.pictures import Picture
from glcmnet.layer.module import GLCM
from glcmnet.runs.evaluate import score_examples
from glcmnet.runs.segmenter import Segmenter
from glcmnet.studies.plan import Lighting


def _relit(picture: Picture, light: Lighting) -> Picture:
    values = picture[:].pow(light.gamma) * light.gain + light.offset
    return Picture.of_floats(values)


def score_in_light(
    segmenter: Segmenter, examples: list[Example], reader: ExampleReader, light: Lighting
) -> dict[str, Any]:
    return score_examples(segmenter, examples, reader, alter=partial(_relit, light=light))


def score_without_each_map(
    segmenter: Segmenter, examples: list[Example], reader: ExampleReader
) -> dict[str, dict[str, Any]]:
    """Return the scores with each map's pixels scrambled in turn."""
    texture, found = segmenter.network.front.texture, {}
    if texture is not None and not texture.shuffled:
        for number, name in enumerate(texture.names):
            texture.shuffled = [number]
            found[name] = score_examples(segmenter, examples, reader)
        texture.shuffled = ()
    return found


def learned_values(segmenter: Segmenter) -> dict[str, list[float]]:
    """Return the first GLCM layer's trained mix, and its trained bin edges in 0..1."""
    layer = next((module for module in segmenter.model.modules() if isinstance(module, GLCM)), None)
    found = {}
    with torch.no_grad():
        if layer is not None and layer.quantizer.mix is not None:
            found["mix"] = layer.quantizer.mix.tolist()
        if layer is not None and layer.options.learn_bins:
            found["edges"] = (layer.quantizer.bin_edges() / layer.options.levels).tolist()
    return found
