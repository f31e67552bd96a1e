"""How processes agree on a back end, with threads for the processes and made-up GPUs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import InputError
from experiments import processes
from experiments.processes import CPU_BACKEND, GPU_BACKEND, agree_on_backend


def agreed(device, gpus_per_machine, processes_per_machine):
    """Each process's back end or refusal, and the GPUs that were taken, by rank."""
    store, own, taken = torch.distributed.HashStore(), threading.local(), {}
    size = len(gpus_per_machine) * processes_per_machine

    def usable_device(name):
        if name != "cpu" and (torch.device(name).index or 0) >= own.gpus:
            raise InputError(f"device '{name}' is not available")
        return torch.device(name)

    def process(rank):
        machine, local_rank = divmod(rank, processes_per_machine)
        own.rank, own.gpus = rank, gpus_per_machine[machine]
        try:
            return agree_on_backend(store, rank, size, local_rank, None if rank else device)
        except InputError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(size) as pool:
        patch.setattr(processes, "usable_device", usable_device)
        patch.setattr(torch.cuda, "set_device", lambda gpu: taken.update({own.rank: gpu}))
        return list(pool.map(process, range(size))), taken


@given(
    st.sampled_from([None, "cpu", "cuda", "cuda:1"]),
    st.lists(st.integers(0, 3), min_size=1, max_size=3),
    st.integers(1, 3),
)
def test_all_processes_come_to_the_same_end(device, gpus, each):
    assert len(set(agreed(device, gpus, each)[0])) == 1


def test_a_run_on_the_cpu_leaves_the_gpus_alone():
    assert agreed("cpu", [2], 2) == ([CPU_BACKEND] * 2, {})


@pytest.mark.parametrize("device", ["cuda", None])
def test_each_process_takes_a_gpu_of_its_own(device):
    assert agreed(device, [2, 2], 2) == ([GPU_BACKEND] * 4, {0: 0, 1: 1, 2: 0, 3: 1})


@pytest.mark.parametrize(
    ("device", "gpus", "cause"),
    [("cuda", [0], "'cuda:0' is not"), ("cuda", [2, 1], "'cuda:1' is not"), ("cuda:1", [2], "would share")],
)
def test_too_few_gpus_are_refused(device, gpus, cause):
    ends, taken = agreed(device, gpus, 2)
    assert all(cause in end for end in ends) and not taken
