import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from envsim import Env, load_task, make_env
from envsim.compile import cache
from envsim.compile.compiled import Compiled
from envsim.compile.hints import never
from envsim.compile.torch_internals import OperationHook
from envsim.scene.disturbances import Disturbances
from tests.scenes import BUILDS, EVERYTHING, chase, same_states


@pytest.fixture
def loaded(monkeypatch):
    """The paths of the builds that were loaded."""
    paths, load = set(), cache.load_package
    monkeypatch.setattr(cache, "load_package", lambda path, device: paths.add(path) or load(path, device))
    return paths


def in_any_order(obs, task):
    """Neighbours that touch an agent are equally near, so rounding decides their order."""
    if task.observation.kind != "neighbours":
        return obs
    return torch.cat([obs[..., :6], obs[..., 6:].unflatten(-1, (-1, 6)).sort(-2).values.flatten(-2)], -1)


@pytest.mark.slow
@pytest.mark.parametrize(("build", "threads"), [*((build, 1) for build in BUILDS), ("paper", 2)])
def test_compiled_agrees_with_eager_at_every_size_from_one_build(build, threads, loaded, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    for envs, agents, phantoms in [(37, 3, 0), (1, 1, 0), (16, 2, 5), (1, 7, 1), (3, 40, 0)]:
        noise = {"lidar.noise": 0.01, "lidar.dropout": 0.1} if phantoms and BUILDS[build].observation.has_lidar else {}
        task = load_task(BUILDS[build], {"agents.count": agents, "max_steps": 35, **noise})
        eager, compiled = (
            Env(task, envs, compile=mode, disturbances=Disturbances(phantoms)) for mode in (False, "any")
        )
        eager.reset(), compiled.reset()
        for _ in range(40):
            actions = chase(eager) * 0.02 + 0.3 * torch.randn(envs, agents, 2)
            # Rounding grows along a trajectory, so compare single steps. The public setter would draw new spares.
            compiled._state, compiled._edits = eager.state, None
            expected, actual = eager.step(actions), compiled.step(actions)
            assert torch.equal(actual.truncated, expected.truncated)
            assert torch.allclose(actual.reward, expected.reward, atol=2e-3)
            assert same_states(compiled.state, eager.state, atol=2e-3)
            for ours, theirs in ((actual.obs, expected.obs), (actual.final_obs, expected.final_obs)):
                ours, theirs = (in_any_order(obs, task) for obs in (ours, theirs))
                assert ((ours - theirs).abs() > 1e-3).sum() <= 2 + ours.numel() // 2000  # rays that graze
    assert compiled.is_compiled and not eager.is_compiled
    assert len(loaded) == 1


@pytest.mark.slow
def test_it_builds_where_torchs_libraries_and_the_cache_have_a_space_in_their_paths(tmp_path, monkeypatch):
    libraries = tmp_path / "my projects/lib"
    libraries.parent.mkdir()
    libraries.symlink_to(Path(cpp_extension.TORCH_LIB_PATH))
    monkeypatch.setattr(cpp_extension, "TORCH_LIB_PATH", str(libraries))
    monkeypatch.setenv("POPT_CACHE", str(tmp_path / "my cache"))
    doubled = Compiled("doubled", lambda values: [2 * values], True)
    assert doubled(torch.arange(3.0))[0].tolist() == [0, 2, 4]
    assert doubled.is_compiled


@pytest.mark.slow
def test_the_whole_step_is_one_graph_under_torch_compile():
    env, twin = (make_env("paper", 8, compile=False) for _ in range(2))
    env.reset(), twin.reset()
    step = env._stepper.compiled._function
    whole = torch.compiler.allow_in_graph(lambda *tensors: step(*tensors))
    graph = torch.compile(lambda *tensors: whole(*tensors), fullgraph=True, backend="aot_eager")
    env._stepper.compiled._run = lambda tensors: graph(*tensors)
    assert torch.allclose(env.step(chase(env)).obs, twin.step(chase(twin)).obs)


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_a_later_process_loads_the_build_without_importing_the_compiler():
    make_env("paper", 8).reset()
    code = "import sys, envsim; env = envsim.make_env('paper', 5, 4); env.reset()\n"
    code += "print(env.is_compiled, 'torch._dynamo' in sys.modules)"
    assert python(code).stdout.split() == ["True", "False"]


@pytest.mark.slow
def test_without_a_compiler_it_runs_eagerly_and_says_so_in_one_line(tmp_path):
    code = "import envsim; print([envsim.make_env(task, 2).reset().shape[-1] for task in ('paper', 'floor')])"
    done = python(code, CXX="no-such-compiler", POPT_CACHE=str(tmp_path))
    assert done.stdout.strip() == "[78, 78]"
    assert len(done.stderr.splitlines()) == 1 and "No C++ compiler" in done.stderr


@pytest.mark.parametrize(("name", "changes"), [("paper", {}), ("floor", {"payload.shape": "L"})])
def test_leaving_out_idle_contacts_changes_nothing(name, changes, request):
    def path():
        env = make_env(name, 1, 4, compile=False, changes=changes)
        env.reset()
        return torch.stack([env.step(chase(env)).obs for _ in range(70)]), env.state.payload_vel.norm()

    short, speed = path()
    request.getfixturevalue("without_shortcuts")
    assert speed > 0 and torch.allclose(short[..., :6], path()[0][..., :6], atol=1e-6)


def test_only_the_cpu_is_asked_whether_work_is_idle():
    assert never(lambda: torch.zeros(3)) and not never(lambda: torch.zeros(3, device="meta"))


def test_an_eager_steps_results_can_enter_autograd():
    weights = torch.ones(78, requires_grad=True)
    (make_env("paper", 2, compile=False).reset() @ weights).sum().backward()
    assert weights.grad.any()


def test_a_step_reads_nothing_back_from_the_batch(without_shortcuts):
    class Watch(OperationHook):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
            first = args[0] if args and isinstance(args[0], torch.Tensor) else torch.zeros(1)
            is_on_the_host = first is env.world.noisy_lidar or (first.dtype == torch.int64 and not first.dim())
            is_gather = operation is torch.ops.aten.index.Tensor and all(
                i is None or i.dtype != torch.bool for i in args[1]
            )
            is_late_check = first.dtype == torch.bool and not first.dim()  # that the actions are finite
            assert not waits or is_on_the_host or is_gather or is_late_check, operation
            return operation(*args, **(kwargs or {}))

    env = make_env("floor", 2100, 1, compile=False, changes=EVERYTHING | {"max_steps": 1, "lidar.rays": 8})
    env.reset()
    with Watch():
        for _ in range(2):  # each draws new layouts
            assert env.step(torch.zeros(2100, 1, 2)).final_obs.shape[0] == 2100
