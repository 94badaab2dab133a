"""A run as one ONNX file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from onnxscript.optimizer import fold_constants, remove_unused_nodes

from glcmnet.console import UserError
from glcmnet.inference.optimise import for_export
from glcmnet.models.segmentation import SegmentationModel


def export(model: SegmentationModel, facts: Mapping[str, Any], path: Path) -> None:
    """Write the model: floats (N, C, H, W) in 0..1 to logits, at any size, with ``facts`` as metadata."""
    if (model.front.texture and model.front.texture.shuffled) or not any(True for _ in model.parameters()):
        raise UserError("only networks can be exported, not a forest, a traditional method or the shuffled control")
    side = max(3 * model.multiple, 64)
    example = torch.rand(2, model.front.in_channels, side + 5, 2 * side + 7)
    program = torch.onnx.export(
        for_export(model),
        (example,),
        input_names=["images"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
        verbose=False,
        optimize=False,  # its search for patterns takes longer than the export, and runtimes do that themselves
    )
    assert program is not None
    fold_constants(program.model)
    remove_unused_nodes(program.model)
    program.model.metadata_props.update({name: json.dumps(value) for name, value in facts.items()})
    for node in program.model.graph.all_nodes():  # stack traces name the exporting machine's files
        node.metadata_props.clear()
    program.save(path, external_data=False)
