"""Every setting of learning. The defaults are the `default` preset's recipe."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from envsim import registry
from envsim.config.loading import overlaid
from envsim.config.schema import (
    Changes,
    Count,
    NonNegative,
    Number,
    Positive,
    Range,
    Section,
    Seed,
    Share,
    Whole,
    built_in_or_own,
    one_or_many,
    section,
)
from envsim.config.task import Task
from envsim.errors import InputError

LARGEST_TEAM_FOR_STATE = 10  # each agent's critic reads every agent, so its cost grows with the square

SET_ENCODERS = "lstm", "cnn", "deep_sets"

Width = Annotated[Count, Field(le=4096)]


@section
class Network(Section):
    hidden: Annotated[tuple[Width, ...], BeforeValidator(one_or_many), Field(min_length=1, max_length=8)] = (64, 64)
    """Widths of the hidden layers, of the actor and of the critic."""
    activation: Literal["relu", "tanh"] = "relu"
    """After each hidden layer."""
    goal_frame: bool = True
    """The actor turns its inputs so that ray 0 points at the goal. For the `popt` and `neighbours` observations."""
    absolute_pose: bool = True
    """The actor also reads where that frame lies in the world. Without it, any origin and any axes serve alike."""
    scan_summary: bool = True
    """The actor reads a short summary of the scan, which tells wide bodies from teammates, and not the ranges."""
    scan_flatness: bool = False
    """A summary that keeps every ray and finds flat faces exactly. It fails on any lidar that is not perfect."""
    scan_detail: bool = False
    """A longer summary, which also finds round faces, bridges lost rays and tells obstacles apart by ray class."""
    scan_segments: bool = False
    """That summary also sets walls aside and measures each body, to find the payload in a room or among big robots."""
    history: Annotated[Count, Field(le=16)] = 1
    """Observations that the actor reads at once: the present one and those before it, which are its memory."""
    gru: Annotated[Whole, Field(ge=0, le=1024)] = 0
    """Units of a GRU, whose state the actor reads beside the present observation. At 0 there is none."""
    encoder: Annotated[str, built_in_or_own("encoder", ("none", *SET_ENCODERS, "gnn"))] = "none"
    """What reads the `neighbours` observation: none, lstm, cnn, deep_sets, gnn, or your own. A GNN also passes
    messages between agents, with any observation."""
    message_range: Positive = 1.0
    """How far a GNN's messages carry, in m."""
    hops: Annotated[Count, Field(le=8)] = 2
    """Rounds of messages in each step."""
    actor: Literal["shared", "separate", "central"] = "shared"
    """One network for every agent, one for each, or one controller that reads and drives the whole team."""
    critic: Literal["auto", "local", "central", "state"] = "auto"
    """PPO's critic sees one agent's observation (IPPO), the whole team's (MAPPO), or also the true state. `auto` is
    `state` for a shared actor that PPO trains on one task with up to 10 agents, and otherwise `local`."""
    forces: Annotated[Whole, Field(ge=0, le=64)] = 0
    """For VDN: the actor picks one of this many directions, or rest. 0 is a continuous action."""
    initial_std: Positive = 1.0
    """Of the actions, before learning."""

    def __post_init__(self) -> None:
        if self.actor == "separate" and self.encoder != "none":
            raise ValueError("separate actors take no encoder")
        if self.gru and (self.history > 1 or self.actor == "separate"):
            raise ValueError("gru cannot be used with a history or with separate actors")
        if self.scan_detail and not self.scan_summary:
            raise ValueError("scan_detail needs scan_summary")

    @property
    def reads_team(self) -> bool:
        """Whether the actor needs the observations of a whole team, in order."""
        return self.actor != "shared" or self.encoder == "gnn"


@section
class PPO(Section):
    """The budget, the optimiser and the discount here serve every learner."""

    iterations: Annotated[Count, Field(le=10_000_000)] = 80
    """Rounds of collecting and updating."""
    num_envs: Count = 512
    """Envs that step together."""
    rollout_steps: Count = 32
    """Steps of each env per iteration."""
    epochs: Annotated[Count, Field(le=1000)] = 2
    """Passes over each rollout, or as many rows drawn from the replay buffer."""
    minibatch: Count = 512
    """Team frames per update. A team frame is one step of one env, with all its agents."""
    unroll: Annotated[Count, Field(ge=2, le=128)] = 8
    """Steps of the sequences through which a GRU is trained. It divides rollout_steps."""
    learning_rate: Positive = 6e-3
    """Of the one Adam that serves actor and critic."""
    anneal: bool = True
    """Lowers the learning rate linearly to 0."""
    gamma: Share = 0.99
    """Discount per step."""
    gae_lambda: Share = 0.75
    """Trades the bias of advantages against their variance."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1."""
    value_coefficient: NonNegative = 0.5
    """Weight of the critic's squared error."""
    entropy_coefficient: Number = 0.02
    """Weight of the entropy bonus."""
    max_grad_norm: Positive = 1.0
    """The gradient of actor and critic together is clipped to this length."""
    reward_scale: Positive = 0.03
    """Multiplies rewards for the critic. Logs show them unscaled."""
    reward_sharing: Share = 0.0
    """Share of each agent's reward that is replaced by the team's mean. At 0 its approach to the payload is its own."""
    critic_warmup: Share = 0.0
    """Share of PPO's iterations in which only the critic learns, so that it does not spoil a trained actor."""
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

    phantoms: Annotated[Whole, Field(ge=0, le=256)] = 44
    """Up to this many discs stop rays but touch nothing, so that the policy learns about crowds."""
    lidar_noise: NonNegative = 0.02
    """Each agent's lidar noise is drawn per episode, from the task's own up to this, in m."""
    lidar_dropout: Share = 0.08
    """Likewise its share of lost rays."""
    share: Annotated[Share, Field(gt=0)] = 0.7
    """Of the episodes that get phantoms. Three in four of those get the lidar errors too. The others teach speed."""
    friction_ramp: Range[Share] = (0.2, 0.6)
    """Shares of the run between which floor friction rises from zero, so that a lone push earns something at first."""

    def friction_scale(self, progress: float) -> float:
        start, end = self.friction_ramp
        return 1.0 if progress >= end else 0.0 if progress <= start else (progress - start) / (end - start)


@section
class Replay(Section):
    """For the learners that keep old experience: cloning, DAgger, MADDPG and VDN."""

    rollouts: Annotated[Count, Field(le=10_000)] = 8
    """How many of the latest rollouts the buffer holds."""
    target_rate: Annotated[Share, Field(gt=0)] = 0.5
    """Share of the way that the target networks move to the learnt ones after each epoch."""
    final_std: Positive = 0.2
    """Exploration noise falls to this from network.initial_std."""


@section
class Consensus(Section):
    """DiNNO: separate actors agree on their weights with their neighbours on a graph."""

    graph: Literal["none", "line", "ring", "complete"] = "none"
    """Which robots exchange weights."""
    penalty: Positive = 0.05
    """Of the augmented Lagrangian."""
    local_steps: Count = 16
    """Updates between two exchanges. With fewer than the 10 that Adam's momentum spans, the duals oscillate."""


BUILT_IN_LEARNERS = "ppo", "cloning", "dagger", "maddpg", "vdn"
LearnerName = Annotated[str, built_in_or_own("learner", BUILT_IN_LEARNERS)]
IMITATING = "cloning", "dagger"


@section
class Stage(Section):
    """A part of a run. It starts from the actor that the stage before it left."""

    learner: LearnerName
    share: Positive = 1.0
    """Of the iterations, in proportion to the other stages."""
    learning_rate: Positive | None = None
    """In place of ppo.learning_rate."""

    @property
    def family(self) -> str | None:
        """The learner of PoPT's that it is, or is a subclass of."""
        if self.learner in BUILT_IN_LEARNERS:
            return self.learner
        return getattr(registry.registered("learner").get(self.learner), "family", None)


@section
class EnvGroup(Section):
    """Some of a run's envs, with a task of their own."""

    task: Changes
    """Laid over the run's task."""
    share: Positive = 1.0
    """Of the agents in the batch, in proportion to the other groups."""


@section
class Recipe(Section):
    """All that decides which weights a run ends with."""

    seed: Seed = 0
    """Of the layouts, the weights and the exploration."""
    device: str = "cpu"
    """cpu, cuda or cuda:N."""
    compile: bool = True
    """Compile the step and the update. Turn it off to debug."""
    learner: LearnerName = "ppo"
    """ppo, cloning, dagger, maddpg, vdn, or your own. Cloning and DAgger learn from the teacher."""
    stages: Annotated[tuple[Stage, ...], Field(max_length=8)] = ()
    """Learners to run in turn, in place of `learner`. Each has `learner`, and may have `share` and `learning_rate`."""
    mix: Annotated[tuple[EnvGroup, ...], Field(max_length=32)] = ()
    """Variants of the task to train on side by side. Each has `task`, and may have `share`."""
    task: Task = Task()
    network: Network = Network()
    ppo: PPO = PPO()
    aids: Aids = Aids()
    replay: Replay = Replay()
    consensus: Consensus = Consensus()

    def __post_init__(self) -> None:
        network, learners = self.network, {stage.family for stage in self.all_stages}
        has_neighbours = self.task.observation.kind == "neighbours"
        if network.encoder in SET_ENCODERS and not has_neighbours:
            raise ValueError(f"network.encoder {network.encoder} needs task.observation.kind neighbours")
        if learners - {"vdn", None} if network.forces else "vdn" in learners:
            raise ValueError("learner vdn, and no other, needs network.forces; the vdn preset sets both")
        if network.gru and learners & {"maddpg", "vdn"}:
            raise ValueError("network.gru is trained through time by PPO, cloning and DAgger, not by MADDPG or VDN")
        if network.gru and self.ppo.rollout_steps % self.ppo.unroll:
            raise ValueError(f"ppo.unroll ({self.ppo.unroll}) must divide ppo.rollout_steps ({self.ppo.rollout_steps})")
        if self.consensus.graph != "none" and network.actor != "separate":
            raise ValueError("consensus.graph needs network.actor separate; the dinno preset sets both")
        if self.mix and (network.reads_team or self.critic != "local" or learners & {"maddpg", "vdn"}):
            raise ValueError("a mix trains agents one by one: it needs a shared actor, a local critic and no GNN")
        if self.mix and self.ppo.reward_sharing:
            raise ValueError("a mix trains agents one by one, so it cannot have ppo.reward_sharing")
        if self.task.has_twist_drive:
            self._check_robot(learners)
        if any(task.reward.weights.keys() != self.task.reward.weights.keys() for task in self.group_tasks):
            raise ValueError("the env groups of a mix may weigh your reward terms, but not turn them on or off")

    def _check_robot(self, learners: set[str | None]) -> None:
        task, network, observation = self.task, self.network, self.task.observation
        refused = {
            "learner maddpg or vdn": learners & {"maddpg", "vdn"},
            "a network.encoder": network.encoder != "none",
            "a network.history or gru": network.history > 1 or network.gru,
            "an observation term of your own": observation.own,
            "any network.actor but shared": network.actor != "shared",
            "task.observation.ray_classes, charge or extra": observation.ray_classes
            or observation.charge
            or observation.extra,
            "a task.goal.heading": task.goal.heading is not None,
        }
        if named := [name for name, is_set in refused.items() if is_set]:
            raise ValueError(f"the policy of a twist drive cannot be trained with {named[0]}")

    @property
    def all_stages(self) -> tuple[Stage, ...]:
        return self.stages or (Stage(self.learner),)

    @property
    def own_networks(self) -> list[tuple[registry.Kind, str]]:
        """The user's encoder and learners that it names."""
        is_own = self.network.encoder not in ("none", "gnn", *SET_ENCODERS)
        learners = dict.fromkeys(stage.learner for stage in self.all_stages if stage.learner not in BUILT_IN_LEARNERS)
        encoders: list[tuple[registry.Kind, str]] = [("encoder", self.network.encoder)] if is_own else []
        return [*encoders, *(("learner", name) for name in learners)]

    @property
    def critic(self) -> str:
        """`network.critic`, with `auto` settled."""
        if self.network.critic != "auto":
            return self.network.critic
        is_ppo = all(stage.family == "ppo" for stage in self.all_stages)
        is_one_small_team = not self.mix and self.task.agents.count <= LARGEST_TEAM_FOR_STATE
        return "state" if is_ppo and is_one_small_team and self.network.actor == "shared" else "local"

    @property
    def group_tasks(self) -> list[Task]:
        tasks = []
        for number, group in enumerate(self.mix, 1):
            try:
                tasks.append(overlaid(self.task, group.task))
            except InputError as error:
                raise ValueError(f"env group {number} of the mix: {error}") from None
        return tasks
