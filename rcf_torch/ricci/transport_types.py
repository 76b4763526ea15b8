"""What the transport engine and its twin take and return."""

from typing import NamedTuple

import numpy as np

Array = np.ndarray


class LengthGraph(NamedTuple):
    """A simple undirected graph of U edges, whose lengths set the distances."""

    n: int
    ends: Array  # (2, U)
    length: Array  # (U,)


class Certificate(NamedTuple):
    """The optimal plans and dual potentials of C transport problems, from which gradients follow.

    A problem has one entry for each node of either measure, and all arrays but `starts` run over
    the entries. An optimal plan has fewer moves than that, so they are stored in the same rows,
    although a row's move has nothing to do with its node.
    """

    starts: Array  # (C,), each problem's first entry; empty if no certificate was asked for
    problem: Array  # the position of the entry's problem among the chosen edges
    centre: Array  # the end of that edge whose measure holds the node
    via: Array  # the edge from the centre to the node; -1 for the centre itself
    potential: Array  # the node's dual variable
    source: Array  # where a move starts
    target: Array  # where it ends
    moved: Array  # the mass that it carries; 0 in spare rows


class Solution(NamedTuple):
    distance: Array  # (C,), between the ends of each chosen edge
    cost: Array  # (C,), the Wasserstein distance between their measures
    certificate: Certificate


class Routes(NamedTuple):
    distance: Array  # (P,), between the nodes of each pair
    traffic: Array  # (U,), the total load that crosses each edge
