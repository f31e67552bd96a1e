"""What a robot's programmer needs to know about an exported policy. docs/export.md lists the keys."""

from typing import Any

from envsim.config.task import Agents, Task
from envsim.scene.regions import plan_regions
from envsim.terms.observations import meaning_of, observation_layout
from ippo.io import robot_graph
from ippo.models.actor import Actor


def describe(actor: Actor) -> dict[str, Any]:
    task, layout = actor.task, observation_layout(actor.task)
    rows: list[int | str] = ["batch"]
    if actor.network.reads_team:
        rows.append("agents" if takes_any_team(actor) else task.agents.count)
    inputs, outputs = {"obs": [*rows, actor.observation_size]}, {"action": [*rows, 2]}
    if actor.memory_size:
        inputs["memory"] = outputs["next_memory"] = [*rows, actor.memory_size]
    interface = {
        "inputs": inputs,
        "outputs": outputs,
        "observation": [
            {"name": name, "start": place.start, "stop": place.stop, "meaning": meaning_of(name)}
            for name, place in layout.items()
        ],
        "action": _action(task.agents),
    }
    return (_robot_interface(task) if task.has_twist_drive else interface) | {
        "step_s": task.dt,
        "arena_m": None if task.map else _number_or_pair(plan_regions(task).arena),  # obstacles may grow it
        "drag": task.drag,
        "contact_friction": task.contact_friction,
        "agent": _agent(task.agents),
        "lidar": _lidar(task) if "ranges" in layout else None,
        "lidar_range_m": task.lidar.range if "ranges" in layout else None,
        "sensing_radius_m": task.observation.sensing_radius if "neighbours" in layout else None,
        "goal_symmetry": task.goal.symmetry if "goal_heading" in layout else None,
    }


def _robot_interface(task: Task) -> dict[str, Any]:
    top_speed, top_turn_rate = robot_graph.limits(task)
    return {
        "inputs": robot_graph.INPUTS,
        "outputs": robot_graph.OUTPUTS,
        "top_speed_m_s": top_speed,
        "top_turn_rate_rad_s": top_turn_rate,
        "payload_radius_m": task.payload.bounding_radius,
    }


def takes_any_team(actor: Actor) -> bool:
    """Whether the exported file has an axis of agents whose length is free."""
    network, task = actor.network, actor.task
    return network.encoder == "gnn" and network.actor == "shared" and task.agents.count > 1


def _action(agents: Agents) -> str:
    sentences = ["x, y of the force in the world's frame, as a share of the agent's capacity"]
    sentences.append("Its length is at most 1" if agents.force_limit == "length" else "Each lies in [-1, 1]")
    if agents.drive == "differential":
        sentences.append("Turn the wheels towards it, forwards or in reverse, and push with the part along them")
    return ". ".join(sentences)


def _agent(agents: Agents) -> dict[str, Any]:
    forces = agents.capacities[: agents.count] or agents.capacity
    return {
        "radius_m": _number_or_pair(agents.radius),
        "mass_kg": _number_or_pair(agents.mass),
        "capacity_n": [min(forces), max(forces)],
        "capacities_n": list(forces) if agents.capacities else None,
        "force_limit": agents.force_limit,
        "drive": agents.drive,
        "turn_rate_deg_s": _number_or_pair(agents.turn_rate) if agents.drive != "holonomic" else None,
        "grip_n": agents.grip if agents.drive == "differential" else None,
        "wheels": _wheels(agents) if agents.drive == "twist" else None,
        "delay_steps": _number_or_pair(agents.delay),
        "battery": _number_or_pair(agents.battery) if agents.battery else None,
    }


def _wheels(agents: Agents) -> dict[str, Any]:
    return {
        "top_speed_m_s": _number_or_pair(agents.top_speed),
        "acceleration_m_s2": _number_or_pair(agents.acceleration),
        "track_m": agents.track and _number_or_pair(agents.track),
    }


def _lidar(task: Task) -> dict[str, Any]:
    lidar = task.lidar
    is_seen = {
        "payload": True,
        "agents": lidar.sees_agents,
        "obstacles": task.obstacles.total > 0,
        "walls": lidar.sees_walls or bool(task.map),
    }
    return {
        "rays": lidar.rays,
        "sees": [kind for kind, seen in is_seen.items() if seen],
        "noise_m": _number_or_pair(lidar.noise),
        "dropout": _number_or_pair(lidar.dropout),
        "resolution_m": lidar.resolution,
        "min_range_m": _number_or_pair(lidar.min_range),
        "mount_m": _number_or_pair(lidar.mount),
        "field_of_view_deg": _number_or_pair(lidar.field_of_view),
        "teammate_radius_m": lidar.teammate_radius and _number_or_pair(lidar.teammate_radius),
        "rate_hz": lidar.rate and _number_or_pair(lidar.rate),
        "not_finite": "no hit" if task.has_twist_drive else "+inf and NaN count as no hit, and -inf as touching",
    }


def _number_or_pair(pair: tuple[float, float]) -> float | list[float]:
    first, second = pair
    return first if first == second else [first, second]
