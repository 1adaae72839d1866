"""Detection of the PyTorch device and its bfloat16 support."""

import torch


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether `device` supports bfloat16 in hardware. Emulation is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_torch_encoder_faster() -> bool:
    """Whether Whisper's encoder runs several times faster in PyTorch than in the NumPy inference code."""
    device = select_device()
    return device.type == "cuda" or has_bfloat16(device)


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Return an autocast context that is enabled only if `device` has hardware bfloat16."""
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device))
