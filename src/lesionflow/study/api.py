"""A study, from Python."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lesionflow.errors import UserError, suggest
from lesionflow.progress import ERROR_FILE_VARIABLE
from lesionflow.study.creation import create_study
from lesionflow.study.layout import Layout
from lesionflow.study.locking import locked
from lesionflow.study.params_file import DEFAULT_RECIPE, ParamsFile, load_params

if TYPE_CHECKING:
    import pandas as pd

    from lesionflow.evaluation.comparison.result import Comparison
    from lesionflow.inference.predictor import Predictor
    from lesionflow.study.adding import Survey

PathLike = str | os.PathLike[str]
_TEXT_COLUMNS = ("source", "file", "label", "predicted", "patient", "finding")
Changes = Mapping[str, Any] | None


def _assignments(flag: str, changes: Changes) -> list[str]:
    return [f"--{flag}={key}={json.dumps(value)}" for key, value in (changes or {}).items()]


def _flags(**options: object) -> list[str]:
    given = {key.replace("_", "-"): own for key, own in options.items() if own is not None}
    return [
        f"--{key}" if own is True else f"--{key}={own}"
        for key, own in given.items()
        if own is not False
    ]


class Study:
    """What the commands do, with results as values. A mistake raises `UserError`."""

    def __init__(self, root: PathLike = ".") -> None:
        self.layout = Layout.of_study(Path(root))

    @classmethod
    def init(cls, root: PathLike, *, sealed: bool = False) -> Self:
        layout = create_study(Path(root))
        if sealed:
            file = ParamsFile(layout.params)
            file.set("merge.sealed=true", [])
            file.save()
        return cls(layout.root)

    def add(self, path: PathLike, *, table: PathLike | None = None, **options: Any) -> "Survey":
        """Options are `name`, `dry_run`, and the keys of a source in params.yaml."""
        from lesionflow.study.adding import add_source

        with locked(self.layout):
            return add_source(
                self.layout, Path(path), table=Path(table) if table else None, **options
            )

    def _command(self, *arguments: str) -> dict[str, Any]:
        """Prefect and MLflow keep one configuration per process, so each run gets its own."""
        command = [sys.executable, "-m", "lesionflow.flows", "-C", str(self.layout.root)]
        with tempfile.TemporaryDirectory() as folder:
            error = Path(folder) / "error"
            done = subprocess.run(
                [*command, *arguments, "--json"],
                stdout=subprocess.PIPE,
                env=os.environ | {ERROR_FILE_VARIABLE: str(error)},
            )
            if error.exists():
                raise UserError(error.read_text("utf-8"))
        done.check_returncode()
        return dict(json.loads(done.stdout))

    def run(self, *recipes: str, set: Changes = None, final: bool = False) -> dict[str, Any]:
        """Rerun what is stale. Returns `ran`, the stages, and `recipes`, their metrics."""
        return self._command("run", *recipes, *_assignments("set", set), *_flags(final=final))

    def sweep(
        self,
        what: PathLike | None = None,
        *,
        grid: Changes = None,
        set: Changes = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Options are the command's. Returns the `cells`, from the best down, and the `axes`."""
        changes = *_assignments("grid", grid), *_assignments("set", set)
        return self._command(
            "sweep", *([os.fspath(what)] if what else []), *changes, *_flags(**options)
        )

    def explain(self, *recipes: str, set: Changes = None) -> dict[str, Any]:
        """Each recipe's robustness, pointing game, importance and cost."""
        return dict(self._command("explain", *recipes, *_assignments("set", set))["recipes"])

    def retrain(self, *recipes: str) -> list[dict[str, Any]]:
        """One round, as `schedule` runs it. Returns each recipe's decision."""
        return list(self._command("retrain", *recipes)["decisions"])

    def rollback(self, recipe: str | None = None, *, to: int | None = None) -> int:
        """Returns the version that is now the champion."""
        return int(self._command("rollback", *_flags(recipe=recipe, to=to))["champion"])

    def export(
        self, out: PathLike, recipe: str | None = None, *, version: int | None = None
    ) -> Path:
        flags = _flags(recipe=recipe, version=version)
        return Path(self._command("export", str(Path(out).absolute()), *flags)["bundle"])

    def freeze(self, name: str) -> Path:
        return Path(self._command("freeze", name)["frozen"])

    def calibrate(
        self, path: PathLike, recipe: str | None = None, **options: PathLike | Mapping[str, str]
    ) -> dict[str, Any]:
        """Options are as for `add`. Returns the new `bundle`, its `version`, and the `gains`."""
        flags = [f"--recipe={recipe}"] if recipe else []
        for key, value in options.items():
            if isinstance(value, Mapping):
                flags += [f"--{key.removesuffix('s')}={a}={b}" for a, b in value.items()]
            else:
                flags.append(f"--{key}={os.fspath(value)}")
        return self._command("calibrate", str(Path(path).absolute()), *flags)

    def status(self) -> dict[str, list[str]]:
        """Each stale stage, with the reasons."""
        stale: dict[str, list[str]] = self._command("status")["stale"]
        return stale

    def compare(
        self, *what: PathLike, out: PathLike | None = None, sheet: str | None = None
    ) -> "Comparison":
        """Recipes, MLflow runs and tables of predictions; by default the study's recipes.

        Tables and figures are written to `out`, or else to results/compare.
        """
        from lesionflow.reporting.comparison_files import FOLDER, write_comparison
        from lesionflow.study.comparing import compare_in_study

        comparison = compare_in_study(self.layout, [os.fspath(own) for own in what], sheet)
        write_comparison(Path(out or self.layout.results / FOLDER), comparison)
        return comparison

    def _table(self, path: Path) -> "pd.DataFrame":
        import pandas as pd

        if not path.exists():
            raise UserError(f"{path} does not exist yet. Run the study first.")
        text = dict.fromkeys(_TEXT_COLUMNS, str)
        return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])

    def cohort(self) -> "pd.DataFrame":
        return self._table(self.layout.results / "cohort.csv")

    def predictions(self, recipe: str) -> "pd.DataFrame":
        return self._table(self.layout.recipe(recipe).results / "predictions.csv")

    def model(self, recipe: str | None = None, *, outlined: bool | None = None) -> "Predictor":
        from lesionflow.inference.predictor import load_model

        return load_model(self.bundle(recipe, outlined=outlined))

    def bundle(self, recipe: str | None = None, *, outlined: bool | None = None) -> Path:
        """A recipe's last trained model. By default the first recipe's, of the wanted track.

        Among automatic ones, `fusion-auto` comes first.
        """
        from lesionflow.inference.bundle import read_card

        recipes = load_params(self.layout.params).recipes
        trained = [name for name in recipes if self.layout.recipe(name).bundle.is_dir()]
        if not trained:
            raise UserError("The study has no trained model yet. Run `lesionflow run` first.")
        if recipe is not None and recipe not in trained:
            raise UserError(f"No model has been trained as '{recipe}'. {suggest(recipe, trained)}")
        # The sort is stable, so the first of the best suited is chosen.
        trained.sort(key=lambda name: outlined is False and name != DEFAULT_RECIPE)
        trained.sort(key=lambda name: recipes[name].mask.outlined != outlined)
        bundles = [self.layout.recipe(name).bundle for name in ([recipe] if recipe else trained)]
        usable = (own for own in bundles if not read_card(own).not_portable)
        return next(usable, bundles[0])
