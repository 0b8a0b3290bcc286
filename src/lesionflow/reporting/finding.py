"""A study's result in plain words."""

from collections.abc import Iterator, Sequence

from lesionflow.errors import counted
from lesionflow.evaluation.summary import Slice, Summary

GIVEN = {
    "outlined": "the image and an expert's outline of the lesion",
    "automatic": "only the image",
}


def leaders(summaries: Sequence[Summary]) -> list[Summary]:
    """Each track's best recipe in cross-validation, since held-out data may not choose."""

    def on_dev(own: Summary) -> float:
        return own.shown()[0].metrics["auc"].value or 0

    tracks = ([own for own in summaries if own.track == track] for track in GIVEN)
    return [max(track, key=on_dev) for track in tracks if track]


def _place(summary: Summary, top: Slice) -> str:
    images = counted(top.n, "image")
    if top.split == "external":
        several = sum(one.split == "external" for one in summary.shown()) > 1
        kind = "an external source" if summary.adapted else "a source it never saw"
        kind = "the external source where it does worst" if several else kind
        return f"On {images} from {top.source}, {kind}"
    if top.split == "test":
        return f"On {images} held out from the sources that it learned from"
    return f"In cross-validation on {images}"


def _share(part: int, whole: int) -> str:
    return f"{part:,} of the {whole:,}" + (f" ({part / whole:.0%})" if whole else "")


def _decisions(summary: Summary, top: Slice) -> str:
    *others, sick = top.confusion
    caught = _share(sick[-1], sum(sick))
    alarms = _share(sum(row[-1] for row in others), sum(map(sum, others)))
    return (
        f"{_place(summary, top)}, it caught {caught} that were {summary.classes[-1]}, and raised a "
        f"false alarm on {alarms} that were not."
    )


def _ranking(summary: Summary, top: Slice) -> str:
    auc, positive = top.metrics["auc"], summary.classes[-1]
    meaning = "averaged over the classes"
    if len(summary.classes) == 2 and auc.value is not None:
        meaning = (
            f"so it rates an image that is {positive} as more suspicious than one that is not "
            f"about {100 * auc.value:.0f} times in 100"
        )
    return f"Its AUC there is {auc}, {meaning}. Guessing gives 0.5, and a perfect test 1."


def _context(summary: Summary, top: Slice) -> Iterator[str]:
    test, auc = summary.pooled("test"), top.metrics["auc"]
    if auc.low is not None and auc.low <= 0.5:
        yield "The range reaches down to 0.5, so these images do not show that it beats guessing."
    if summary.sealed:
        yield "The study is sealed: test and external figures stay hidden until `run --final`."
    elif top.split != "external":
        yield "No external source could be scored, so this does not show how it will do elsewhere."
    elif test and test.metrics["auc"].value is not None:
        yield (
            f"On {counted(test.n, 'image')} held out from the sources that it learned from, its "
            f"AUC is {test.metrics['auc']}."
        )
    for one in summary.shown():
        if one.split == "external" and one.metrics["auc"].value is None:
            yield f"{one.source} lacks a class, so its AUC is undefined."
    if (read := top.birads) and read.model["auc"].value is not None:
        yield (
            f"For finding {summary.classes[-1]} images among the {read.n:,} with a BI-RADS "
            f"category, the radiologists' AUC is {read.radiologists['auc']}, and the model's is "
            f"{read.model['auc']}."
        )


def finding(summary: Summary) -> list[str]:
    top = summary.headline()
    return [_decisions(summary, top), _ranking(summary, top), *_context(summary, top)]
