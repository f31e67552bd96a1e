"""How many agents a job takes, found by trying."""

import bisect
from collections.abc import Callable

from tqdm import tqdm

from envsim.config.loading import load_task
from envsim.config.task import MAX_AGENTS, Task
from envsim.env import Env, make_env
from envsim.episodes import play_many
from envsim.errors import InputError
from envsim.policy import Policy
from heuristics.sizing.team import USUAL_RATE, ImpossibleJobError, Team

# Hopeless teams cost the most, as every layout runs to the deadline, so a few layouts weed them out.
# A team that delivers half of all layouts fails all of these once in 65,536 times.
PILOT_LAYOUTS, PILOT_RATE = 16, 0.5


def by_trial(
    task: Task,
    policy: Policy,
    max_agents: int,
    rate: float = USUAL_RATE,
    episodes: int = 200,
    seed: int = 0,
    device: str = "cpu",
    min_agents: int = 1,
    simulator: type[Env] = Env,
) -> Team:
    """The smallest team that delivers `rate` of the episodes within the task's max_steps."""
    teams = _possible_teams(task, policy, range(min_agents, min(max_agents, MAX_AGENTS) + 1))
    outcomes: dict[int, str] = {}
    progress = tqdm(bar_format="{desc} [{elapsed}]", leave=False, disable=None)

    def delivered(agents: int, layouts: int) -> int:
        progress.set_description_str(f"Measuring a team of {agents}")
        count = int(play_many(teams[agents], policy, layouts, seed, device, simulator=simulator).delivered.sum())
        outcomes[agents] = f"{count} of {layouts}"
        return count

    def is_enough(agents: int) -> bool:
        if rate >= PILOT_RATE and episodes > PILOT_LAYOUTS and not delivered(agents, PILOT_LAYOUTS):
            return False
        return delivered(agents, episodes) / episodes >= rate

    with progress:
        smallest = first_enough(list(teams), is_enough)
    tried = ", ".join(f"{agents}: {outcome}" for agents, outcome in sorted(outcomes.items()))
    evidence = f"Layouts delivered within {task.max_steps} steps, by team size: {tried}."
    if smallest is None:
        raise ImpossibleJobError(f"no team that was tried delivers {100 * rate:g}%. {evidence}")
    return Team(smallest, evidence)


def first_enough(sizes: list[int], is_enough: Callable[[int], bool]) -> int | None:
    """By exponential search: it doubles, then bisects, so it takes it that more agents do no worse in between."""
    low, high = 0, 0
    while not is_enough(sizes[high]):
        if high == len(sizes) - 1:
            return None
        low, high = high + 1, min(2 * high + 1, len(sizes) - 1)
    return sizes[bisect.bisect_left(sizes, True, low, high, key=is_enough)]


def _possible_teams(task: Task, policy: Policy, sizes: range) -> dict[int, Task]:
    """The task for each team size that the policy serves and the simulator holds. A crowd may not fit, for one."""
    teams, refusals = {}, []
    for agents in sizes:
        try:
            team = load_task(task, {"agents.count": agents})
            policy.check(team)
            make_env(team, compile=False)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            teams[agents] = team
    if not teams:
        raise refusals[0] if refusals else ImpossibleJobError("there are no more agents at hand")
    return teams
