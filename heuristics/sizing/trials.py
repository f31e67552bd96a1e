"""How many agents a job takes, found by trying."""

from envsim.config.loading import load_task
from envsim.config.task import MAX_AGENTS, Task
from envsim.episodes import play_many
from envsim.policy import Policy
from heuristics.sizing.rule import ImpossibleJobError, Team


def by_trial(
    task: Task,
    policy: Policy,
    max_agents: int,
    rate: float = 0.95,
    episodes: int = 200,
    seed: int = 0,
    device: str = "cpu",
) -> Team:
    """The smallest team that delivers `rate` of the episodes within the task's max_steps.

    It doubles the team until one does, then bisects, so it takes it that more agents do no worse in between.
    """
    rates: dict[int, float] = {}

    def is_enough(agents: int) -> bool:
        played = play_many(load_task(task, {"agents.count": agents}), policy, episodes, seed, device)
        rates[agents] = int(played.delivered.sum()) / episodes
        return rates[agents] >= rate

    def tried() -> str:
        return ", ".join(f"{agents}: {share:.1%}" for agents, share in sorted(rates.items()))

    too_few, enough = 0, 1
    while not is_enough(enough):
        if enough >= min(max_agents, MAX_AGENTS):
            raise ImpossibleJobError(
                f"no team of up to {enough} delivers {rate:.0%} within {task.max_steps} steps ({tried()})"
            )
        too_few, enough = enough, min(2 * enough, max_agents, MAX_AGENTS)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return Team(enough, f"Delivered within {task.max_steps} steps, of {episodes} layouts, by team size: {tried()}.")
