"""A methods paragraph, written from the params that made the results."""

import inspect
from collections.abc import Iterable, Iterator

from lesionflow.cohort.findings import Findings
from lesionflow.cohort.settings import Merge
from lesionflow.evaluation.summary import Summary
from lesionflow.evaluation.units import RULE
from lesionflow.methods.steps import Step
from lesionflow.study.recipe import Recipe


def listing(words: Iterable[object]) -> str:
    *most, last = [*map(str, words)] or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def _value(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"[{', '.join(f'{key} {_value(own)}' for key, own in value.items())}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _step(role: str, step: Step) -> Iterator[tuple[str, str]]:
    """The step with its settings, the opening of its docstring, and then the steps within it."""
    parts = step.parts()
    settings = [
        f"{name.replace('_', ' ')} {_value(value)}"
        for name, value in step
        if name != "method" and value not in (None, (), {}, parts, *parts)
    ]
    chosen = f" ({', '.join(settings)})" if settings else ""
    about = (inspect.getdoc(step) or "").partition("\n\n")[0].replace("`", "")
    yield f"{role}: {step.method}{chosen}.", " ".join(about.split())
    for part in parts:
        yield from _step("Then", part)


def _steps(recipe: Recipe) -> Iterator[str]:
    """A method that is used several times is explained once."""
    roles: list[tuple[str, Step | None]] = [
        ("Region", recipe.mask),
        *(("Augmentation of training images", step) for step in recipe.augment),
        *((f"View “{name}”", step) for name, step in recipe.transform.items()),
        *((f"Features “{name}”", step) for name, step in recipe.extract.items()),
        *(("Selection within each fold", step) for step in recipe.select),
        ("Rebalancing of training rows", recipe.train.resample),
        ("Classifier", recipe.train.model),
        ("Adaptation to the external source's unlabelled images", recipe.train.adapt),
    ]
    said = set()
    for setting, about in (own for role, step in roles if step for own in _step(role, step)):
        yield setting if about in said else f"{setting} {about}"
        said.add(about)


def _sides(settings: Merge) -> str:
    splits = settings.splits
    if splits.test_from:
        return f"Images dated {splits.test_from} or later were held out for testing"
    drawn = (
        f"{splits.test_fraction:.0%} of the groups were held out for testing, stratified by "
        f"source and label (seed {splits.seed})"
    )
    if splits.column:
        return f"The column “{splits.column}” named the test images; where it was empty, {drawn}"
    return f"Of the training sources, {drawn}" if splits.test_fraction else "No group was held out"


def study_methods(findings: Findings, settings: Merge) -> str:
    training, external = (
        [own.name for own in findings.sources if own.external == side] for side in (False, True)
    )
    merged = [
        f"{label} counted as {name}" for label, name in settings.task.items() if label != name
    ]
    column = settings.splits.fold_column
    folds = f"the folds named in “{column}”" if column else f"{settings.splits.folds} grouped folds"
    folds = "one fold for each source" if settings.splits.by_source else folds
    sentences = [
        f"Models were developed on {listing(training)}"
        + (f", and tested without refitting on {listing(external)}." if external else "."),
        f"The classes were {listing(findings.classes)}, and each image took its worst label"
        + (f"; {listing(merged)}." if merged else "."),
        "A group joined a patient's images, where the source names patients, and all near-copies "
        "of them. No group crossed a split or a fold.",
        "Copies whose labels disagree were "
        + ("kept." if settings.keep_conflicts else "left out."),
        f"{_sides(settings)}. The development set was cross-validated in {folds}.",
    ]
    return " ".join(sentences)


def decision_rule(summary: Summary) -> str:
    if summary.threshold is None:
        return "The most probable class is the decision."
    return (
        f"An image is called {summary.classes[-1]} from a probability of {summary.threshold:.3f}, "
        "the strictest threshold with a sensitivity of "
        f"{summary.params['train']['sensitivity']:g} in cross-validation."
    )


def recipe_methods(summary: Summary) -> str:
    recipe = Recipe.model_validate(summary.params)
    fitted = "Everything but the adaptation" if summary.adapted else "Everything"
    sentences = [
        *_steps(recipe),
        f"{fitted} was fitted on development images alone (seed {recipe.train.seed}), and "
        "probabilities were calibrated by Platt scaling of the out-of-fold scores.",
        f"The classifier got {recipe.train.share:.0%} of the training groups."
        * (recipe.train.share < 1),
        decision_rule(summary),
        "Metrics are macro averages of each class against the rest." * (len(summary.classes) > 2),
        RULE if summary.units else "",
        f"Intervals are 95% {summary.interval} intervals from {recipe.validation.resamples:,} "
        "bootstrap resamples of whole groups.",
    ]
    return " ".join(filter(None, sentences))
