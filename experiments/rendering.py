"""One evaluation episode as a GIF."""

from pathlib import Path

from envsim.draws import derive_seed
from envsim.drawing import Painter, shown_steps, write_gif
from envsim.env import Env
from envsim.episodes import Frame, record
from envsim.errors import InputError
from envsim.policy import Policy
from envsim.task import Task

WIDTH = 560  # pixels


def record_episode(task: Task, policy: Policy, seed: int) -> tuple[float, list[Frame]]:
    """The arena's size and the frames. One env is never worth a wait for the compiler."""
    env = Env(task, 1, derive_seed(seed, "pictures"), compile="cached")
    return env.arena, record(env, policy)


def gif_path(typed: str) -> Path:
    """Refuses any other kind of file, so that a slip never overwrites a checkpoint."""
    path = Path(typed).expanduser()
    if path.suffix.lower() != ".gif" or path.is_dir():
        raise InputError(f"--out must name a .gif file, not '{typed}'")
    return path


def render(task: Task, policy: Policy, path: Path, seed: int = 0, lidar: bool = False) -> None:
    arena, frames = record_episode(task, policy, seed)
    title = f"{task.agents.count} agent{'s' * (task.agents.count > 1)}"
    painter = Painter(task, arena, frames, title, lidar, WIDTH)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_gif(path, [painter.paint(step) for step in shown_steps(len(frames))])
