"""How many agents a job takes, by a rule of thumb from the physics."""

import itertools
import math
import statistics
from dataclasses import dataclass

from envsim.config.limits import top_speed_time
from envsim.config.task import MAX_AGENTS, Task
from envsim.errors import InputError
from envsim.scene.regions import plan_regions

# Fitted to the teacher on `floor`. docs/deploy.md compares the rule with measurement.
USEFUL_SHARE = 0.85  # of a front-row agent's force
LONG_TRIP = 0.7  # of the longest that the regions allow: about one in twenty is longer
APPROACH = 1.5  # times the steps of a straight run to the payload, for getting behind it and forming up
DEEPEST_CROWD = 30  # rows; agents farther back add nothing
AWKWARD_SHAPE, AMONG_OBSTACLES, ON_WHEELS = 0.75, 0.85, 0.9  # what is left of the useful share
BY_SENSORS = 0.75  # the same for a policy that does not know the true poses; checked with the generalist


class ImpossibleJobError(InputError):
    """No team that is allowed can deliver. The message says what is short."""


@dataclass(frozen=True)
class Team:
    agents: int
    reasoning: str


@dataclass(frozen=True)
class Job:
    """The hard end of a task: its heaviest and smallest payload, and its longer journeys."""

    mass: float  # kg
    friction: float  # N
    abreast: float  # agents that fit side by side behind the payload
    distance: float  # m that the payload travels
    approach_steps: float
    capacities: tuple[float, ...]  # N, of agent 0, 1, ... repeated over the team
    useful_share: float  # of an agent's force
    steps_of_charge: float  # at full force

    @staticmethod
    def of(task: Task, by_sensors: bool) -> "Job":
        agents, payload, regions = task.agents, task.payload, plan_regions(task)
        mass = max(payload.mass_range(outline)[1] for outline in payload.outlines)
        width = min(outline.width * payload.size_range(outline)[0] for outline in payload.outlines)
        capacities = agents.capacities or (sum(agents.capacity) / 2,)
        force = sum(capacities) / len(capacities)
        across = regions.goal.right - regions.payload.left
        aside = max(regions.goal.top - regions.payload.bottom, regions.payload.top - regions.goal.bottom)
        distance = LONG_TRIP * math.hypot(across, aside) - task.goal.radius
        handicaps = (
            (AWKWARD_SHAPE, any(len(outline.parts) > 1 for outline in payload.outlines)),
            (AMONG_OBSTACLES, task.obstacles.total > 0),
            (ON_WHEELS, agents.drive == "differential"),
            (BY_SENSORS, by_sensors),
        )
        walk = math.hypot(regions.payload.right - regions.agents.left, regions.arena / 2)
        return Job(
            mass=mass,
            friction=mass * payload.friction[1],
            abreast=width / (2 * agents.radius),
            distance=max(distance, 0),
            approach_steps=APPROACH * _steps(task, walk, force, agents.mass) + agents.delay,
            capacities=capacities,
            useful_share=USEFUL_SHARE * math.prod(share for share, applies in handicaps if applies),
            steps_of_charge=math.inf if agents.battery is None else agents.battery[0] * math.sqrt(2),
        )

    def force(self, agents: int) -> float:
        """Of the average agent in a team of this size, in N."""
        return statistics.fmean(itertools.islice(itertools.cycle(self.capacities), max(agents, 1)))

    def pushers(self, agents: float) -> float:
        """How many of a team get their force to the payload. Those behind the front row help less and less."""
        room = 1.5 * self.abreast**1.5
        return self.useful_share * room * math.log1p(min(agents, DEEPEST_CROWD * self.abreast) / room)


def by_rule(task: Task, max_agents: int, by_sensors: bool = False) -> Team:
    """The fewest agents, up to `max_agents`, that overcome the floor and arrive before time or charge runs out."""
    if task.goal.heading is not None:
        raise InputError("the rule does not cover goal.heading; measure the team instead (--measure)")
    max_agents = min(max_agents, MAX_AGENTS)
    job = Job.of(task, by_sensors)
    budget = min(task.max_steps, job.steps_of_charge)
    for agents in range(1, max_agents + 1):
        if (steps := _steps_needed(task, job, agents)) <= budget:
            return Team(agents, _reasoning(task, job, agents, steps, budget))
    raise ImpossibleJobError(_shortfall(task, job, max_agents, budget))


def _steps(task: Task, distance: float, force: float, mass: float) -> float:
    """To cover a distance from rest under a steady net force: at top speed, or accelerating if drag is slight."""
    if force <= 0:
        return math.inf
    acceleration = force / mass
    return max(distance / (acceleration * top_speed_time(task)), math.sqrt(2 * distance / acceleration)) / task.dt


def _survivors(task: Task, agents: int) -> int:
    return agents - math.ceil(round(agents * task.agents.failure_share, 2))


def _steps_needed(task: Task, job: Job, agents: int) -> float:
    pushers = job.pushers(_survivors(task, agents))
    pushing = _steps(
        task, job.distance, pushers * job.force(agents) - job.friction, job.mass + pushers * task.agents.mass
    )
    return job.approach_steps + pushing


def _limit(task: Task, budget: float) -> str:
    return f"the {budget:.0f} steps " + ("allowed" if budget == task.max_steps else "that a battery lasts")


def _reasoning(task: Task, job: Job, agents: int, steps: float, budget: float) -> str:
    alive, fewer, each = _survivors(task, agents), _steps_needed(task, job, agents - 1), job.force(agents)
    sentences = [
        f"The floor holds the {job.mass:.3g} kg payload with {job.friction:.3g} N.",
        f"{agents - alive} of {agents} agents may fail." * (alive < agents),
        f"About {job.abreast:.0f} agents fit abreast behind it, and {alive} of {each:.3g} N each bring about "
        f"{job.pushers(alive) * each:.3g} N to bear.",
        f"A long trip of {job.distance:.1f} m then takes about {steps:.0f} steps, within {_limit(task, budget)}.",
        f"One fewer would {'not move it' if fewer == math.inf else f'take about {fewer:.0f}'}." * (agents > 1),
    ]
    return " ".join(filter(None, sentences))


def _shortfall(task: Task, job: Job, max_agents: int, budget: float) -> str:
    holding = f"the floor holds the payload with {job.friction:.3g} N"
    most_force = job.pushers(MAX_AGENTS) * job.force(MAX_AGENTS)
    if enough := next((n for n in range(max_agents + 1, MAX_AGENTS + 1) if _steps_needed(task, job, n) <= budget), 0):
        return f"too few agents: {holding}, which takes a team of {enough}, and at most {max_agents} are at hand"
    if not _survivors(task, MAX_AGENTS):
        return "no agent is left: agents.failure_share is 1"
    if most_force <= job.friction:
        return (
            f"too little room to push: {holding}, but only about {job.abreast:.0f} agents fit abreast behind it, and "
            f"no crowd brings more than {most_force:.3g} N to bear. It needs stronger agents or a larger payload."
        )
    return (
        f"too little {'time' if budget == task.max_steps else 'battery'}: the fastest team takes about "
        f"{_steps_needed(task, job, MAX_AGENTS):.0f} steps, more than {_limit(task, budget)}"
    )
