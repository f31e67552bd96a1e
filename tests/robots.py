"""A job in the office, as a robot's drivers would report it."""

import numpy as np

from envsim import Env, load_task
from envsim.terms.observations import observation_layout
from tests.maps import OFFICE

PICKUP, GOAL = (-0.7, 0.1), (3.2, 0.4)
STARTS = [(-1.9, -0.6), (-1.8, 0.8), (0.5, -1.5), (4.5, -1.2), (-1.0, -1.4)]


class Office:
    def __init__(self, simulator=Env, changes=None, agents=STARTS, box=(-0.6, 0.2)):
        # The goal is too small to end the episode, so that the robots must stop of themselves.
        task = {"base": "turtlebot3", "map": OFFICE, "agents.count": len(agents), "goal.radius": 0.001}
        self.env = simulator(load_task(task, changes), 1, compile="cached")
        self.env.reset()
        self._obs = self.env.set_state(agent_pos=agents, payload_pos=box, goal_pos=GOAL)

    @property
    def box(self):
        return self.env.state.payload_pos[0].tolist()

    def sensors(self, agent):
        """Ranges, with inf for a miss; the pose; the twist."""
        layout, obs = observation_layout(self.env.task), self._obs[0, agent].double().numpy()
        ranges = obs[layout["ranges"]]
        return np.where(ranges < 3.5, ranges, np.inf), obs[layout["pose"]], obs[layout["twist"]]

    def step(self, commands):
        self._obs = self.env.step(np.divide(commands, [0.22, np.radians(162.7)])[None]).obs
