"""The device that a user names."""

import torch

from envsim.errors import InputError


def usable_gpus() -> int:
    """`device_count` alone also counts those whose driver does not fit this torch."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def usable_device(name: torch.device | str) -> torch.device:
    try:
        device = torch.device(name.lower() if isinstance(name, str) else name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device '{name}'. Choose cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= usable_gpus():
        raise InputError(f"device '{name}' is not available: torch can use {usable_gpus()} CUDA devices")
    return torch.empty(0, device=device).device  # with its index, as tensors name it
