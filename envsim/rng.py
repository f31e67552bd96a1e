"""Private random numbers. Nothing in PoPT touches torch's global generator."""

import hashlib

import torch
from torch import Tensor


def derive_seed(seed: int, purpose: str) -> int:
    """An unrelated seed for each purpose, so that evaluation never meets the layouts of training."""
    return int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:7])


class RNG:
    def __init__(self, seed: int, purpose: str, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.generator = torch.Generator(self.device).manual_seed(derive_seed(seed, purpose))

    def __getstate__(self) -> dict:
        return self.state_dict() | {"place": self.device}

    def __setstate__(self, saved: dict) -> None:
        self.device, self.generator = saved["place"], torch.Generator(saved["place"])
        self.load_state_dict(saved)

    def uniform(self, low: float | Tensor, high: float | Tensor, *shape: int) -> Tensor:
        if isinstance(low, Tensor) or isinstance(high, Tensor):
            return low + (high - low) * self.uniform(0, 1, *shape)
        values = torch.empty(shape, device=self.device, dtype=torch.float32)
        return values.fill_(low) if low == high else values.uniform_(low, high, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=torch.float32)

    def index(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self.generator, device=self.device)

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.device)

    def state_dict(self) -> dict:
        return {"device": self.device.type, "generator": self.generator.get_state()}

    def load_state_dict(self, saved: dict) -> None:
        if saved["device"] == self.device.type:
            self.generator.set_state(saved["generator"].cpu())
        else:  # each kind of device has its own algorithm
            self.generator.manual_seed(derive_seed(0, str(saved["generator"].tolist())))
