"""The actor's step in a rollout, as one compiled call."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from envsim.compile.compiled import Compiled
from envsim.compile.hints import materialise
from envsim.compile.torch_internals import tree_map
from envsim.env import Env
from envsim.geometry.floor_plan import FloorPlan
from envsim.policy import Group, Policy
from ippo.models.actor import Actor

FREE_AXES = {2: "envs"}, {0: "envs"}, {0: "envs"}  # of the observations, the memory and the noise


class Exploration(NamedTuple):
    """Each is [envs, agents, ...], unless it says otherwise."""

    inputs: Tensor
    action: Tensor  # as drawn, in the frame of the inputs
    world_action: Tensor
    axis: Tensor  # [2, envs, agents], of that frame
    memory: Tensor | None = None  # for the next step
    gaze: Tensor | None = None  # [rows, envs, agents], of a robot


class Explorer(nn.Module):
    """Matmuls are in `dtype`. Only a robot's actor takes a `plan`."""

    def __init__(self, actor: Actor, plan: FloorPlan | None, dtype: torch.dtype, compile: bool) -> None:
        super().__init__()
        self.actor, self._dtype, self._plan = actor, dtype, plan.tensors if plan else ()
        self._names = [name for name, _ in self.named_parameters() if name != "actor.log_std"]
        self.compiled = Compiled("explore", self._with_weights, compile, FREE_AXES, first_unchanging=3)

    def weights(self) -> list[Tensor]:
        """A copy, for one rollout."""
        return [self.get_parameter(name).detach().to(self._dtype, copy=True).contiguous() for name in self._names]

    def arguments(self, obs: Tensor, memory: Tensor, noise: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Of `compiled`, which takes `obs` as the simulator lays it out, [agents, size, envs]."""
        return obs.permute(1, 2, 0).contiguous(), memory.contiguous(), noise, *weights, *self._plan

    def explore(self, obs: Tensor, memory: Tensor, noise: Tensor, weights: Sequence[Tensor]) -> Exploration:
        return Exploration(*self.compiled(*self.arguments(obs, memory, noise, weights)))

    def forward(self, obs: Tensor, memory: Tensor, noise: Tensor, *plan: Tensor) -> list[Tensor]:
        # With the envs as the last axis of the batch, the features are worked out along the memory of `obs`.
        percept = self.actor.perceive(obs.mT, memory.transpose(0, 1), FloorPlan.from_tensors(*plan) if plan else None)
        percept = tree_map(lambda each: None if each is None else each.transpose(0, 1), percept)
        percept = percept._replace(inputs=materialise(percept.inputs.to(self._dtype)))
        action = self.actor.choose(self.actor.mean(percept.inputs), noise)
        results = [percept.inputs, action, self.actor.in_world(action, percept.axis), percept.axis.stack()]
        results += [self.actor.remember(percept)] if self.actor.memory_size else []
        return results + ([percept.gaze.stack()] if percept.gaze else [])

    def _with_weights(self, obs: Tensor, memory: Tensor, noise: Tensor, *others: Tensor) -> list[Tensor]:
        weights, plan = dict(zip(self._names, others, strict=False)), others[len(self._names) :]
        return torch.func.functional_call(self, weights, (obs, memory, noise, *plan))


class MeanPolicy(Policy):
    """The actor as it is now, without noise, through the explorer's build. That of a mix takes agents `one_by_one`."""

    def __init__(self, explorer: Explorer, one_by_one: bool) -> None:
        self._explorer, self._weights, self._one_by_one = explorer, explorer.weights(), one_by_one

    def start(self, env: Env) -> Tensor:
        return torch.zeros(env.num_envs, env.num_agents, self._explorer.actor.memory_size, device=env.device)

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs, own_memory = (
            rows.flatten(0, 1)[:, None] if self._one_by_one else rows for rows in (groups["sensors"], memory)
        )
        explored = self._explorer.explore(obs, own_memory, obs.new_zeros(*obs.shape[:2], 2), self._weights)
        actions = explored.world_action.view(*memory.shape[:2], 2)
        return actions, memory if explored.memory is None else explored.memory.view_as(memory)
