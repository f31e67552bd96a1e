"""Joins the other processes that `torchrun` started, if it did."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import distributed

from ippo.synchronisers import AllReduce, Synchroniser


@contextlib.contextmanager
def joined() -> Iterator[Synchroniser]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Synchroniser()
        return
    has_gpu = int(os.environ["LOCAL_RANK"]) < torch.cuda.device_count()
    if has_gpu:  # so that `--device cuda` means another GPU in each process
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_gpu else "gloo")
    try:
        yield AllReduce()
    finally:
        distributed.destroy_process_group()
