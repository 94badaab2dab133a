"""A run as one ONNX file."""

import json
from pathlib import Path

import torch

from glcmnet.console import UserError
from glcmnet.io.files import atomic_write
from glcmnet.runs.segmenter import Segmenter


def export(segmenter: Segmenter, path: Path) -> None:
    """Write the model, GLCM included: floats (N, C, H, W) in 0..1 to logits, at any size."""
    model, data = segmenter.model, segmenter.config.data
    if segmenter.config.glcm.shuffle or not any(True for _ in model.parameters()):
        raise UserError("only networks can be exported, and not the shuffled control: export another run")
    side = max(3 * model.multiple, 64)
    example = torch.rand(2, model.front.in_channels, side + 5, 2 * side + 7, device=segmenter.device)
    program = torch.onnx.export(
        model,
        (example,),
        input_names=["images"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
        verbose=False,
    )
    assert program is not None
    facts = data.model_dump(include={"classes", "value_range", "bands", "resize"})
    program.model.metadata_props.update({name: json.dumps(value) for name, value in facts.items()})
    for node in program.model.graph.all_nodes():  # stack traces name the exporting machine's files
        node.metadata_props.clear()
    with atomic_write(path) as partial:
        program.save(partial, external_data=False)
