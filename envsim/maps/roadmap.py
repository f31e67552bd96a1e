"""Shortest routes for a disc across a map, by Dijkstra's algorithm on a lattice. They keep off walls where they can."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from envsim.config.task import ROUTE_POINTS
from envsim.errors import InputError
from envsim.maps.grid import Grid, Points

SPACING = 0.1  # m between nodes, unless the map's cells are larger
STEPS = (1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (2, -1), (1, 2), (1, -2)  # with their reverses, 16 directions
CRAMPED_COST = 6.0  # extra per metre where the disc only just fits
STRAIGHT_ENOUGH = 0.06  # m that a route may stray from the nodes that it follows

Nodes = NDArray[np.intp]


class Tree(NamedTuple):
    """The routes from one root to all that it reaches. Its nodes are counted within their connected part."""

    points: Points  # [nodes, 2]
    parents: Nodes  # the root is its own, as is a node that was not reached
    lengths: NDArray[np.float64]  # m to the root, or inf
    first_node: int  # in the roadmap

    def own(self, nodes: Nodes) -> Nodes:
        """The roadmap's nodes as this tree counts them, or -1 for those that it does not reach."""
        own = np.clip(nodes - self.first_node, 0, len(self.parents) - 1)
        return np.where((own + self.first_node == nodes) & np.isfinite(self.lengths[own]), own, -1)

    def paths(self, nodes: Nodes) -> Points:
        """[nodes, steps, 2]: from each to the root, which is repeated at the end of the shorter ones."""
        steps, jump = nodes[:, None], self.parents
        while (self.lengths[steps[:, -1]] > 0).any():
            steps, jump = np.hstack([steps, jump[steps]]), jump[jump]
        return self.points[steps[:, : (self.lengths[steps] > 0).sum(1).max() + 1]]


class Roadmap:
    """For a disc that needs `radius` to pass, and is hindered by walls nearer than `comfort`. Both are in m."""

    def __init__(self, grid: Grid, radius: float, comfort: float) -> None:
        self.grid, self.radius, self.spacing = grid, radius, max(SPACING, grid.cell)
        axes = [
            np.arange(low + grid.cell / 2, high, self.spacing)
            for low, high in zip(grid.corner, grid.far_corner, strict=True)
        ]
        lattice = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
        clearance = grid.clearance_at(lattice)
        is_free = clearance >= radius
        self._first_point, self._node_at = (
            lattice[0, 0],
            np.where(is_free, is_free.cumsum().reshape(is_free.shape) - 1, -1),
        )
        graph = self._graph(clearance[is_free], comfort)

        # With each connected part's nodes in a row, a search touches only its own part.
        parts = csgraph.connected_components(graph, directed=False)[1] if is_free.any() else np.zeros(0, int)
        order = np.argsort(parts, kind="stable")
        self.points, self.clearances, self.parts = lattice[is_free][order], clearance[is_free][order], parts[order]
        self._node_at[is_free] = np.argsort(order)
        self._whole, self._of_part = graph[order][:, order], dict[int, sparse.csr_array]()
        self._nearest_free = ndimage.distance_transform_edt(~is_free, return_distances=False, return_indices=True)

    def nearest(self, points: ArrayLike) -> Nodes:
        """The node by each point, or -1 if there is none so near that no wall could lie between."""
        points = np.asarray(points, float)
        if not len(self.points):
            return np.full(points.shape[:-1], -1)
        place = np.clip(np.round((points - self._first_point) / self.spacing), 0, np.array(self._node_at.shape) - 1)
        column, row = self._nearest_free[:, *np.moveaxis(place.astype(int), -1, 0)]
        nodes, clearance = self._node_at[column, row], self.grid.clearance_at(points)
        distance = np.linalg.norm(self.points[nodes] - points, axis=-1)
        return np.where((clearance > 0) & (distance < self.clearances[nodes] + clearance), nodes, -1)

    def tree(self, root: int, longest: float = math.inf) -> Tree:
        """It may leave out routes of more than `longest` m, and those near that length that are cramped all along."""
        part = int(self.parts[root])
        first, last = np.searchsorted(self.parts, [part, part + 1]).tolist()
        if part not in self._of_part:
            self._of_part[part] = self._whole[first:last, first:last]
        costs, parents = csgraph.dijkstra(
            self._of_part[part], indices=root - first, return_predecessors=True, limit=1.5 * longest + 2 * CRAMPED_COST
        )
        points, parents = self.points[first:last], np.where(parents < 0, np.arange(last - first), parents)
        lengths, jump = np.hypot(*(points - points[parents]).T), parents
        while lengths[jump].any():  # pointer jumping: each round doubles the stretch that is summed
            lengths, jump = lengths + lengths[jump], jump[jump]
        return Tree(points, parents, np.where(np.isfinite(costs), lengths, np.inf), first)

    def routes_between(self, pickup: Points, others: Points, names: tuple[str, str], outwards: bool = False) -> Points:
        """From each of the `others` to the pick-up point, or `outwards` from it. `names` are theirs in a refusal."""
        root, nodes = self.nearest(pickup[None]), self.nearest(others)
        for name, points, found in zip(names, (pickup[None], others), (root, nodes), strict=True):
            if (found < 0).any():
                x, y = points[found.argmin()]
                raise InputError(
                    f"{name} ({x:g}, {y:g}) lies in a wall of the map, in unknown space, or in a narrow gap"
                )
        tree = self.tree(root[0])
        if ((own := tree.own(nodes)) < 0).any():
            raise InputError(f"no route between {names[0]} and {names[1]} is {2 * self.radius:.2f} m wide")
        paths = tree.paths(own)
        return route(paths[:, ::-1], pickup, others) if outwards else route(paths, others, pickup)

    def _graph(self, clearance: NDArray[np.float64], comfort: float) -> sparse.csr_array:
        per_metre = 1 + CRAMPED_COST * np.clip((comfort - clearance) / (comfort - self.radius), 0, 1) ** 2
        padded, (columns, rows), edges = np.pad(self._node_at, 2, constant_values=-1), self._node_at.shape, []
        for right, up in STEPS:
            other = padded[2 + right : 2 + right + columns, 2 + up : 2 + up + rows]
            both, length = (self._node_at >= 0) & (other >= 0), self.spacing * math.hypot(right, up)
            start, end = self._node_at[both].astype(np.int32), other[both].astype(np.int32)
            is_clear = clearance[start] + clearance[end] > length  # so that no step crosses a thin wall
            start, end = start[is_clear], end[is_clear]
            edges.append((start, end, length * (per_metre[start] + per_metre[end]) / 2))
        start, end, cost = map(np.concatenate, zip(*edges, strict=True))
        one_way = sparse.csr_array((cost, (start, end)), shape=(len(clearance),) * 2)
        return one_way + one_way.T


def payload_roadmap(grid: Grid, bounding_radius: float, agent_radius: float) -> Roadmap:
    """The payload passes at any angle, and where it can it leaves a pusher room to get round it."""
    return Roadmap(grid, bounding_radius, bounding_radius + 4 * agent_radius)


def agent_roadmap(grid: Grid, agent_radius: float) -> Roadmap:
    return Roadmap(grid, 1.2 * agent_radius, 1.2 * agent_radius + 0.35)


def route(paths: Points, start: ArrayLike, end: ArrayLike) -> Points:
    """[routes, ROUTE_POINTS, 2]: the paths between these exact ends, with the few corners that matter.

    This is Douglas and Peucker's method: the point that strays farthest becomes a corner, until none strays.
    """
    ends = (np.broadcast_to(point, (len(paths), 2))[:, None] for point in (start, end))
    points = np.hstack([next(ends), paths, next(ends)]) @ [1, 1j]
    each, index = np.arange(len(points))[:, None], np.arange(points.shape[1])
    is_corner = np.tile((index == 0) | (index == index[-1]), (len(points), 1))
    left = each[:, 0]
    for _ in range(ROUTE_POINTS - 2):
        before = points[left[:, None], np.maximum.accumulate(np.where(is_corner[left], index, 0), 1)]
        after = points[
            left[:, None], np.minimum.accumulate(np.where(is_corner[left], index, index[-1])[:, ::-1], 1)[:, ::-1]
        ]
        leg, offset = after - before, points[left] - before
        along = np.clip((offset * leg.conj()).real / (np.abs(leg) ** 2 + 1e-12), 0, 1)
        strays = np.abs(offset - along * leg)
        is_bent = strays.max(1) > STRAIGHT_ENOUGH
        left = left[is_bent]
        if not len(left):
            break
        is_corner[left, strays[is_bent].argmax(1)] = True
    corners = np.sort(np.where(is_corner, index, index[-1]), 1)[:, np.minimum(np.arange(ROUTE_POINTS), index[-1])]
    return np.stack([points[each, corners].real, points[each, corners].imag], -1)
