"""Joins the other processes that `torchrun` started, if it did."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import distributed

from envsim.devices import usable_device
from envsim.errors import InputError
from ippo.synchronisers import AllReduce, Synchroniser

CPU_BACKEND, GPU_BACKEND = "gloo", "cpu:gloo,cuda:nccl"


@contextlib.contextmanager
def joined(device: str | None = None) -> Iterator[Synchroniser]:
    """Only the first process's `device` counts. If it names none, GPUs are made ready where every process has one."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Synchroniser()
        return
    store, rank, size = next(distributed.rendezvous("env://"))
    backend = agree_on_backend(store, rank, size, int(os.environ["LOCAL_RANK"]), device)
    distributed.init_process_group(backend, store=distributed.PrefixStore("group", store), rank=rank, world_size=size)
    try:
        yield AllReduce()
    finally:
        distributed.destroy_process_group()


def agree_on_backend(store: distributed.Store, rank: int, size: int, local_rank: int, device: str | None) -> str:
    """The same in every process, as is a refusal. With GPUs, `cuda` then means another one in each."""
    if rank == 0:
        store.set("device", device or "")
    asked = store.get("device").decode()
    kind, _, index = (asked or "cuda").lower().partition(":")
    if kind != "cuda" or (index and not index.isdecimal()):  # the env refuses a name that is no device
        return CPU_BACKEND

    gpu = int(index or local_rank)
    is_shared = bool(index) and local_rank > 0
    store.set(f"problem {rank}", "several would share that one. Use --device cuda." if is_shared else _problem(gpu))
    problems = [problem for other in range(size) if (problem := store.get(f"problem {other}").decode())]
    if not problems:
        torch.cuda.set_device(gpu)
        return GPU_BACKEND
    if asked:
        raise InputError(f"--device {asked} needs a GPU of its own for each of {size} processes, but {problems[0]}")
    return CPU_BACKEND


def _problem(gpu: int) -> str:
    """Why that GPU cannot be used. Empty if it can."""
    try:
        usable_device(f"cuda:{gpu}")
    except InputError as error:
        return f"{error}. Start fewer processes, or use --device cpu."
    return ""
