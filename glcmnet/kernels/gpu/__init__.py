"""The Triton back end. Only this check is here, so that choosing a back end does not import Triton."""

from typing import Any


def supports(card_properties: Any) -> bool:
    """Return whether Triton supports the NVIDIA card that ``torch.cuda.get_device_properties`` describes."""
    return bool(card_properties.major >= 8)
