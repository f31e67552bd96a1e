"""Every setting of learning. The defaults are the `default` preset's recipe."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from envsim.settings import Count, NonNegative, Number, Positive, Range, Section, Share, Whole, one_or_many, section

Width = Annotated[Count, Field(le=4096)]


@section
class Network(Section):
    hidden: Annotated[tuple[Width, ...], BeforeValidator(one_or_many), Field(min_length=1, max_length=8)] = (128, 128)
    """Widths of the hidden layers, of the actor and of the critic."""
    activation: Literal["relu", "tanh"] = "relu"
    """After each hidden layer."""
    goal_frame: bool = True
    """The actor turns its inputs so that ray 0 points at the goal. Only the `popt` observation allows it."""
    scan_summary: bool = True
    """The actor reads a summary of the scan, which picks out flat faces. Otherwise it reads the ranges themselves."""
    critic: Literal["local", "central"] = "local"
    """A local critic sees one agent's observation (IPPO); a central one sees the whole team's (MAPPO)."""
    initial_std: Positive = 1.0
    """Of the actions, before learning."""


@section
class PPO(Section):
    iterations: Annotated[Count, Field(le=10_000_000)] = 150
    """Rounds of collecting and updating."""
    num_envs: Count = 512
    """Envs that step together."""
    rollout_steps: Count = 32
    """Steps of each env per iteration."""
    epochs: Annotated[Count, Field(le=1000)] = 2
    """Passes over each rollout."""
    minibatch: Count = 1024
    """Team frames per update. A team frame is one step of one env, with all its agents."""
    learning_rate: Positive = 2e-3
    """Of the one Adam that serves actor and critic."""
    anneal: bool = True
    """Lowers the learning rate linearly to 0."""
    gamma: Share = 0.99
    """Discount per step."""
    gae_lambda: Share = 0.9
    """Trades the bias of advantages against their variance."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1."""
    value_coefficient: NonNegative = 0.5
    """Weight of the critic's squared error."""
    entropy_coefficient: Number = 0.01
    """Weight of the entropy bonus."""
    max_grad_norm: Positive = 1.0
    """The gradient of actor and critic together is clipped to this length."""
    reward_scale: Positive = 0.03
    """Multiplies rewards for the critic. Logs show them unscaled."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """Of the matmuls in training. `auto` takes bf16 where the processor has it."""

    def __post_init__(self) -> None:
        if self.minibatch > self.frames:
            raise ValueError(f"minibatch ({self.minibatch}) exceeds num_envs x rollout_steps ({self.frames})")

    @property
    def frames(self) -> int:
        """Team frames per iteration."""
        return self.num_envs * self.rollout_steps


@section
class Aids(Section):
    """Changes to the task that hold in training only."""

    phantoms: Annotated[Whole, Field(ge=0, le=256)] = 32
    """Up to this many discs stop rays but touch nothing, so that the policy learns about crowds."""
    friction_ramp: Range[Share] = (0.2, 0.6)
    """Shares of the run between which floor friction rises from zero, so that a lone push earns something at first."""

    def friction_scale(self, progress: float) -> float:
        start, end = self.friction_ramp
        return 1.0 if progress >= end else 0.0 if progress <= start else (progress - start) / (end - start)
