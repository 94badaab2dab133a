"""Starting a model from the weights of an earlier one."""

import re
from collections.abc import Mapping

from torch import Tensor, nn

from glcmnet.models.segmentation import SegmentationModel

_MAPS = re.compile(r"front\.texture\.|.*\.(added\.\w+|gate)$")
_OPTIONAL = {"texture blocks": "body.stages.", "heads for deep supervision": "body.side_heads."}
_ADVICE = "give the model the earlier run's architecture, encoder, decoder and widths"


def start_from(
    model: SegmentationModel, state_dict: Mapping[str, Tensor], same_classes: bool, same_maps: bool = True
) -> list[str]:
    """Copy an earlier model's weights into ``model``, and return notes on the parts that start anew or are dropped.

    The head is new unless the classes are the same. So are the filters for the maps, unless ``same_maps``
    says that they mean what they meant before. Anything else that does not fit is a ``ValueError``.
    """
    if next(model.body.parameters(), None) is None:
        raise ValueError("this architecture is fitted in one pass, and cannot start from an earlier run")
    # A first convolution that could not grow was wrapped, which only changed its name.
    own, earlier = (
        {key.replace(".original.", "."): value for key, value in state.items()}
        for state in (model.state_dict(), state_dict)
    )
    if "front.texture.norm.running_mean" in earlier:
        earlier.setdefault("front.texture.gain", model.front.mean.new_ones(()))  # as when such weights are loaded
    before, now = len(earlier.get("front.mean", ())), model.front.in_channels
    if before != now:
        raise ValueError(f"the earlier model takes images of {before} channels, and this one {now}: see data.bands")
    maps_before, maps_now = (len(state.get("front.texture.norm.running_mean", ())) for state in (earlier, own))
    same_maps = maps_before == maps_now and (same_maps or not maps_now)
    head, readers = _head_of(model), model.map_readers()
    # Layers between the head's classes, as the paper's networks have, change with their number too.
    classes = {len(state[f"{head[0]}weight"]) for state in (own, earlier) if f"{head[0]}weight" in state}

    copies: list[tuple[Tensor, Tensor]] = []
    notes = {} if same_classes else {"the classes differ from the earlier run's, so the head is new": True}
    if not same_maps:
        notes["the texture maps differ from the earlier run's, so only the filters for the image are kept"] = True
    for key in dict.fromkeys([*own, *earlier]):
        new, old = own.get(key), earlier.get(key)
        if (not same_classes and key.startswith(head)) or (not same_maps and _MAPS.match(key)):
            continue
        if new is not None and old is not None:
            fits = new.shape == old.shape
            if key in readers and not (fits and same_maps):
                kept = min(readers[key], new.shape[1])  # a wrapped convolution reads RGB alone
                if old.shape[1] - kept in (0, maps_before) and new[:, :kept].shape == old[:, :kept].shape:
                    copies.append((new[:, :kept], old[:, :kept]))
                    continue
            elif fits:
                copies.append((new, old))
                continue
            elif not same_classes and all(
                {a, b} == classes for a, b in zip(new.shape, old.shape, strict=False) if a != b
            ):
                continue
        if part := next((name for name, prefix in _OPTIONAL.items() if key.startswith(prefix)), None):
            dropped, added = f"the earlier run's other {part} are dropped", f"{part} that the earlier run lacks are new"
            notes[dropped if new is None else added] = True
        elif not _MAPS.match(key):  # such as bin edges, which only one of the two learns
            shapes = ["missing" if value is None else f"of shape {tuple(value.shape)}" for value in (old, new)]
            raise ValueError(f"{key} is {shapes[0]} in the earlier model, but {shapes[1]} in this one: {_ADVICE}")
    for target, source in copies:  # last, so that a refusal changes nothing
        target.copy_(source)
    return list(notes)


def _head_of(model: SegmentationModel) -> tuple[str, ...]:
    """Return the prefixes of the keys of the layers that give logits: ours by name, or else the last layer."""
    if isinstance(getattr(model.body, "side_heads", None), nn.Module):
        return "body.head.", "body.side_heads."
    kinds = nn.Conv2d | nn.ConvTranspose2d | nn.Linear
    layers = [name for name, module in model.named_modules() if isinstance(module, kinds)]
    if not layers:
        raise ValueError("the model has no convolution or linear layer that could be its head")
    return (f"{layers[-1]}.",)
