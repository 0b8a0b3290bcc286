"""What is known of each image besides its pixels, in a form that a report may show.

A kept column can hold anything, so its values pass only if many groups share them.
"""

import re
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from lesionflow.arrays import Mask, Spacing
from lesionflow.cohort.columns import KEPT, column_of
from lesionflow.cohort.probes import MARKS
from lesionflow.datasets.tables import column_key, number
from lesionflow.digests import digest
from lesionflow.evaluation.subgroups import TRAIT
from lesionflow.study.cache import Cache
from lesionflow.study.packs import Packs

_FEWEST_GROUPS, _MOST_VALUES, _LONGEST = 5, 20, 60
_AGE_EDGES, _MM_EDGES = [40.0, 50.0, 60.0, 70.0], [10.0, 20.0]
_AGE = re.compile(r"(patients?)?age(in)?(years?|yrs?|y|at[a-z]+)?")
_BIRADS = re.compile(r"birads(category|assessment|score|grade)?")
# Without patient ids, one person's images are many groups, so headings are checked as well.
_PERSONAL = re.compile(
    r"(patient|subject|person|case|study|exam|first|last|full|sur|given|family|)s?"
    r"(name|id|no|number|code|initials|)"
    r"|.*(mrn|accession|birth|dob|address|phone|email|postcode|filename|notes?|comments?|remarks?)"
    r"(number|no|)|date.*|.*(date|uid(?<!fluid)(?<!liquid)|(?<!pro)file|path)"
)
_FILE_OR_DATE = re.compile(r".*(\.[A-Za-z]\w{1,4}$|\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{6}).*")


def longest_diameter(outline: Mask, spacing: Spacing) -> float:
    """Of the largest lesion, between the centres of its pixels."""
    edges, _ = cv2.findContours(outline.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hulls = (cv2.convexHull(edge)[:, 0] * np.array(spacing[::-1]) for edge in edges)
    return float(max(pdist(hull).max(initial=0) for hull in hulls))


def _sizes(rows: pd.DataFrame, packs: Packs, cache: Cache) -> "dict[str, pd.Categorical[Any]]":
    """An image without spacing is measured in pixels, in a column apart."""
    store = cache.for_code(__name__)

    def measure(outline: str, spacing: Spacing) -> float:
        found = store.remember(
            (outline, spacing),
            lambda: {"size": np.array([longest_diameter(packs[outline], spacing)])},
        )
        return float(found["size"][0])

    spaced, steps = rows["row_mm"].notna(), rows[["row_mm", "column_mm"]].fillna(1)
    each = zip(rows["outline"], steps["row_mm"], steps["column_mm"], strict=True)
    sizes = pd.Series(
        [measure(key, (down, across)) if key else np.nan for key, down, across in each], rows.index
    )
    return {
        "lesion size, mm": _banded(sizes.where(spaced), _MM_EDGES),
        "lesion size, pixels": _thirds(sizes.mask(spaced)),
    }


def _banded(values: "pd.Series[float]", edges: list[float]) -> "pd.Categorical[Any]":
    inner = (f"{low:g} to under {high:g}" for low, high in pairwise(edges))
    names = [f"under {edges[0]:g}", *inner, f"{edges[-1]:g} or more"]
    return pd.Categorical(pd.cut(values, [-np.inf, *edges, np.inf], right=False, labels=names))


def _thirds(values: "pd.Series[float]") -> "pd.Categorical[Any]":
    """The edges are rounded to two digits, so that they are nobody's own value."""
    cuts = values.quantile([1 / 3, 2 / 3]).fillna(0)
    return _banded(values, sorted({float(f"{cut:.2g}") for cut in cuts}))


def _number(text: str) -> float:
    try:
        return number(text)
    except ValueError:
        return np.nan


def _category(text: str) -> float:
    """BI-RADS as an ordered number. 0 (incomplete) and 6 (known cancer) are no judgement."""
    match = re.fullmatch(r"(?:birads)?([1-5])([abc]?)", column_key(text.removesuffix(".0")))
    if not match:
        return np.nan
    return int(match[1]) + ({"a": 0.25, "c": 0.75}.get(match[2], 0.5) if match[1] == "4" else 0)


def _subgroups(
    key: str, values: "pd.Series[str]", groups: "pd.Series[str]"
) -> "pd.Categorical[Any]":
    """All missing, if the column is withheld."""
    values = values.map(
        lambda text: " ".join(re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text).split())
    )
    filled, withheld = values != "", pd.Categorical([None] * len(values))
    # DICOM writes an age as 045Y.
    numbers = (values.str.rstrip("Yy") if _AGE.fullmatch(key) else values).map(_number)
    numeric = numbers.notna().sum() >= 0.8 * filled.sum()
    if _AGE.fullmatch(key) and numeric:
        return _banded(numbers, _AGE_EDGES)
    if _PERSONAL.fullmatch(key):
        return withheld
    sharing = groups[filled].groupby(values[filled]).nunique()
    if numeric and len(sharing) > _MOST_VALUES:
        serial = (numbers.dropna() % 1 == 0).all() and len(sharing) > groups[filled].nunique() / 2
        return withheld if serial or numbers.abs().max() >= 1e5 else _thirds(numbers)
    common = [
        text
        for text in map(str, sharing.index[sharing >= _FEWEST_GROUPS])
        if len(text) <= _LONGEST and not _FILE_OR_DATE.fullmatch(text)
    ]
    if len(common) > _MOST_VALUES or values.isin(common).sum() < filled.sum() / 2:
        return withheld
    common.sort(key=lambda text: (np.nan_to_num(_number(text)) if numeric else 0, text))
    pooled = values.where(values.isin(common), "rarer values").where(filled)
    return pd.Categorical(pooled, list(dict.fromkeys([*common, "rarer values"])))


def traits_of(rows: pd.DataFrame, positive: str, packs: Packs, cache: Cache) -> pd.DataFrame:
    """Each image's opaque patient and lesion, BI-RADS and subgroups.

    A kept column that is withheld is there, with every value missing.
    """
    patients = zip(rows["source"], rows["patient"], strict=True)
    traits = rows[["case_id"]].assign(
        patient=[digest(*own) if own[1] else "" for own in patients],
        # A lesion that is named after its image has no id of its own.
        lesion=rows["lesion"].mask(rows["lesion"].str[1:] == rows["case_id"].str[1:], ""),
        birads=np.nan,
    )
    columns = {name: own for name, own in _sizes(rows, packs, cache).items() if own.notna().any()}
    for mark in MARKS:
        columns[f"burned-in {mark}"] = pd.Categorical(np.where(rows[mark], "yes", "no"))
    kept = rows[[column for column in rows.columns if column.startswith(KEPT)]]
    names = {column_key(own.removeprefix(KEPT)): own.removeprefix(KEPT) for own in kept.columns}
    finds_cancer = set(rows.loc[rows["label"] == positive, "finding"]) == {"malignant"}
    for key, name in names.items():
        values = column_of(kept, name, "subgroups")
        if (values != "").any():
            columns[" ".join(name.split())] = _subgroups(key, values, rows["group"])
        # CBIS-DDSM calls the category an assessment.
        assessed = (rows["modality"] == "mammography") & (key == "assessment")
        graded = (assessed | bool(_BIRADS.fullmatch(key))) & finds_cancer
        traits["birads"] = traits["birads"].fillna(values.map(_category).where(graded))
    return traits.join(pd.DataFrame(columns, rows.index).add_prefix(TRAIT))
