"""What the study can answer of CLAIM 2024 and TRIPOD+AI, and what only its author can.

The numbers are those of Tejani et al. (doi:10.1148/ryai.240300) and Collins et al.
(doi:10.1136/bmj-2023-078378). The topics are paraphrased, and related items share a row.
"""

from collections.abc import Sequence

from lesionflow.reporting.cohort_flow import Flow
from lesionflow.reporting.methods_text import listing
from lesionflow.reporting.tables import Row
from lesionflow.study.recipe import Recipe
from lesionflow.study.results import Results

AUTHOR = "For the author"

_LEFT = (
    ("Title, abstract, background and aims", "1-4, 6", "1, 2, 3a-c, 4"),
    ("When, where and how patients were recruited and treated", "5", "5b, 6a, 6c"),
    ("How the data was de-identified and the scans acquired", "11, 13", ""),
    ("Who set the labels and outlines, how, and how reliably", "14-18", "8a-c, 9c"),
    ("Why the sample is large enough", "21", "10"),
    ("How the settings and labels of the sources differ", "", "16"),
    ("Steps taken for fairness", "", "14"),
    ("A review of the errors", "39", ""),
    ("Interpretation, limitations and use in practice", "40, 41", "25, 26, 27a-c"),
    ("Ethics, registration, protocol and patient involvement", "34, 42", "17, 18c, 18d, 19"),
    ("Funding and conflicts of interest", "44", "18a, 18b"),
    ("Where others can get the data, code and model", "43", "18e, 18f, 22"),
)


def _answers(results: Results, flows: Sequence[Flow]) -> list[tuple[str, str, str, str]]:
    """An empty answer leaves the topic to the author."""
    findings, summaries, scored = results.findings, results.summaries, results.scored
    explained = results.explanations and f"The sections on {listing(results.explanations)}."
    listed, left_out = sum(f.images for f in flows), sum(sum(f.left_out.values()) for f in flows)
    sources = listing(f"{own.name} ({own.title})" for own in findings.sources)
    slices = [one for own in summaries for one in own.shown()]
    external = sorted({one.source for one in slices if one.split == "external"})
    held_out = " and on held-out groups" * any(one.split == "test" for one in slices)
    columns = sorted({own.column for one in slices for own in one.subgroups}, key=str.casefold)
    by_column = f"Each recipe's subgroup table, by {listing(columns)}." if columns else ""
    rebalanced = [
        f"{own.recipe} uses {step.method}"
        for own in summaries
        if (step := Recipe.model_validate(own.params).train.resample)
    ]
    imbalance = f"{listing(rebalanced)}. " if rebalanced else ""
    kinds = listing(sorted({own.interval for own in summaries}))
    return [
        ("Where the images come from", "7", "5a", f"{sources}. Say why they were chosen."),
        (
            "Which images were used, and how many",
            "8, 10, 35",
            "6b, 20a, 21",
            f"{listed - left_out:,} of {listed:,}; the flow chart gives each reason and class. "
            "Add the sources' own criteria.",
        ),
        (
            "What was done about missing data",
            "12",
            "11",
            "No label, outline or spacing is imputed. An image without a label is left out, and "
            "outlined recipes pass over one without an outline.",
        ),
        ("Checks and preparation of the images", "9", "7, 12b", "The audit, and Methods."),
        (
            "How the data was divided, and at what level",
            "19, 20",
            "12a",
            "By groups of patients and near-copies; see Methods, and the audit for any source "
            "without patient ids.",
        ),
        (
            "The model, its inputs and its training",
            "22, 24, 25, 27",
            "9a, 9b, 12c, 12g",
            "Methods has every step and setting.",
        ),
        ("Software", "23", "", "Each model card." * all(own.versions for own in summaries)),
        (
            "How a model was chosen",
            "26",
            "12c",
            "The finding leads with each track's best AUC in cross-validation. Configurations "
            f"scored on held-out data: {scored}.",
        ),
        (
            "Unequal classes",
            "",
            "13",
            f"{imbalance}Methods names any class weights or synthetic images. Probabilities are "
            "calibrated afterwards, on real images.",
        ),
        ("What the model gives, and its threshold", "", "15", "Each model card."),
        (
            "Measures, and their uncertainty",
            "28, 29, 37, 38",
            "12e, 23a",
            f"The comparison and each recipe's tables, with 95% {kinds} intervals over groups.",
        ),
        ("Robustness, and explanations of the model", "30, 31", "", explained or ""),
        ("Testing on the training sources", "32", "12c", f"In cross-validation{held_out}."),
        ("Testing elsewhere", "33", "", f"On {listing(external)}." if external else ""),
        ("Differences between sources", "", "12d, 23b", "Each recipe's metrics are by source."),
        (
            "Who is in each split",
            "36",
            "20b, 20c",
            by_column and f"{by_column} Add any demographics that are not among these.",
        ),
        (
            "Updating the model after testing",
            "",
            "12f, 24",
            f"{listing(adapted)} used external images, without their labels, for adaptation."
            if (adapted := [own.recipe for own in results.summaries if own.adapted])
            else "No model here was refitted or recalibrated on test or external images.",
        ),
    ]


def checklist(results: Results, flows: Sequence[Flow]) -> list[Row]:
    items = [*_answers(results, flows), *((*own, "") for own in _LEFT)]
    return [
        {"Topic": topic, "CLAIM 2024": claim, "TRIPOD+AI": tripod, "Answer": answer or AUTHOR}
        for topic, claim, tripod, answer in sorted(items, key=lambda own: not own[3])
    ]
