"""Groups: the images that must stay on one side of every split."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesionflow.arrays import Ints

Link = tuple[int, int]


def components(size: int, links: Iterable[Link]) -> Ints:
    ends = np.array(list(links), int).reshape(-1, 2)
    graph = coo_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def sharing(rows: pd.DataFrame, column: str) -> list[Link]:
    """Links between the rows of one source that have the same value in a column."""
    known = rows[rows[column] != ""].reset_index(names="row")
    first = known.groupby(["source", column])["row"].transform("first")
    return list(zip(first, known["row"], strict=True))


def name_groups(rows: pd.DataFrame, copies: Iterable[Link]) -> "pd.Series[str]":
    """Join each patient's images and all their copies.

    A group is named after a training image where it has one, so external rows never rename it.
    """
    member = components(len(rows), [*copies, *sharing(rows, "patient")])
    ordered = rows.assign(member=member).sort_values(["external", "case_id"])
    return "g" + ordered.groupby("member")["case_id"].transform("first").str[1:].sort_index()
