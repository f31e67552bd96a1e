import json
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch

from envsim.env import Env
from ippo.io.export import export
from tests.learning import random_actor


def observed(actor, envs, seed):
    env = Env(actor.task, envs, seed, compile=False)
    env.reset()
    return env.step(torch.ones(envs, env.num_agents, 2)).obs


@pytest.mark.slow
@pytest.mark.parametrize("source", [{"network.history": 2}, "gru", "gnn", "vdn"], ids=str)
def test_onnx_matches_on_other_batches(source):
    actor = random_actor(source)
    assert export(actor, Path("policy.onnx"), observed(actor, 4, seed=0)).error < 1e-4
    session = onnxruntime.InferenceSession("policy.onnx")
    for envs in (1, 50):
        obs = observed(actor, envs, seed=1)
        obs = obs.repeat(1, 2, 1) if actor.network.reads_team else obs[:, 0]
        inputs = [obs, torch.rand(envs, actor.memory_size)] if actor.memory_size else [obs]
        feed = {port.name: tensor.numpy() for port, tensor in zip(session.get_inputs(), inputs, strict=True)}
        for theirs, ours in zip(session.run(None, feed), actor.step(*inputs), strict=False):
            assert abs(theirs - ours.numpy()).max() < 1e-4
    facts = json.loads(session.get_modelmeta().custom_metadata_map["popt"])
    assert list(facts["outputs"]) == [port.name for port in session.get_outputs()]
    assert facts["observation"][2] == {"name": "velocity", "start": 4, "stop": 6, "meaning": "x, y in m/s"}
    assert sys.prefix.encode() not in Path("policy.onnx").read_bytes()

    model = onnx.load("policy.onnx")  # onnxruntime 1.17 reads up to opset 20 and IR version 9
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)] and model.ir_version == 8


@pytest.mark.slow
def test_a_program_matches_on_other_batches():
    actor, extra = random_actor({"task": "floor", "network.scan_flatness": True}), {"popt": ""}
    export(actor, Path("policy.pt2"), observed(actor, 4, seed=0))
    program = torch.export.load("policy.pt2", extra_files=extra).module()
    for envs in (1, 50):
        obs = observed(actor, envs, seed=1)[:, 0]
        for laid_out in obs.contiguous(), obs.T.contiguous().T:
            assert torch.allclose(program(laid_out), actor(obs), atol=1e-6)
    assert json.loads(extra["popt"])["inputs"] == {"obs": ["batch", 78]}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@pytest.mark.parametrize("source", ["default", {"network.scan_detail": True}], ids=str)
def test_a_file_takes_inf_and_nan_as_no_hit_and_minus_inf_as_touching(source, suffix):
    actor, path = random_actor(source), Path(f"policy{suffix}")
    export(actor, path, observed(actor, 4, seed=0))
    if suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)

        def act(obs):
            return torch.from_numpy(session.run(None, {"obs": obs.numpy()})[0])
    else:
        act = torch.export.load(path).module()

    def with_rays(reading):
        obs = observed(actor, 8, seed=1)[:, 0].clone()
        obs[:, 10:40] = reading
        return obs

    no_hit, touching = actor(with_rays(actor.task.lidar.range)), actor(with_rays(0))
    assert (no_hit - touching).abs().max() > 0.01
    for reading, expected in (torch.inf, no_hit), (torch.nan, no_hit), (-torch.inf, touching):
        torch.testing.assert_close(act(with_rays(reading)), expected, atol=1e-4, rtol=0)
