"""Checks what a GPU works out, without waiting for it."""

import torch
from torch import Tensor


class LateCheck:
    """A device-side assertion would do, but it leaves the GPU unusable for the rest of the process."""

    def __init__(self, device: torch.device) -> None:
        with torch.inference_mode(False):  # or they could not be written to outside it
            self._held = torch.ones((), dtype=torch.bool, device=device)
            self._reported = torch.ones((), dtype=torch.bool, device="cpu", pin_memory=True)

    def __reduce__(self) -> tuple:
        """A copy would not be pinned."""
        return LateCheck, (self._held.device,)

    def has_failed(self, condition: Tensor) -> bool:
        """Whether one of the conditions so far, of those that the GPU has reached, was false. It says so once."""
        self._reported.copy_(self._held.logical_and_(condition), non_blocking=True)
        if self._reported:
            return False
        self._reported.copy_(self._held.fill_(True))  # waits, so that no earlier report comes after it
        return True
