"""The number format that a network computes in."""

import torch

_TYPES = {"32": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def resolve_precision(precision: str, accelerator: str) -> str:
    """Turn "auto" into bf16 where the hardware computes it natively; emulated, it is slower than float32."""
    if precision != "auto":
        return precision
    if accelerator in ("auto", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator in ("auto", "mps") and torch.backends.mps.is_available():
        native = False
    else:
        native = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "bf16-mixed" if native else "32"


def computing_in(precision: str, device: torch.device) -> torch.autocast:
    dtype = _TYPES[resolve_precision(precision, device.type)]
    return torch.autocast(device.type, dtype, enabled=dtype is not None)
