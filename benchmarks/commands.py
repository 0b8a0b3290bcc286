"""Every command on one size of input, and where a cold `fusion-auto` run spends its time."""

import json
import re
import shutil
import time
from pathlib import Path

from lesionflow import progress
from lesionflow.inference.requests import gather
from measuring import Measured, lesionflow, python, served, watched
from sizes import Inputs

CHEAP = "shape-linear"  # It has no network, so what surrounds the model shows.
_INTERFACES = Path(__file__).with_name("interfaces.py")


def show(label: str, result: object) -> None:
    print(f"{label:44}{result}", flush=True)


def _stages(result: Measured) -> None:
    times = re.findall(r"^(\S+) +([\d.]+) s$", result.output, re.MULTILINE)
    print(f"  {', '.join(f'{name} {seconds}' for name, seconds in times)}", flush=True)


def _middle(measure) -> Measured:
    return sorted(measure() for _ in range(5))[2]


class Timer:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __call__(self, label: str, *arguments: object, **options) -> Measured:
        show(label, result := lesionflow("-C", self.root, *arguments, **options))
        return result

    def quick(self, label: str, *arguments: object) -> Measured:
        show(label, result := _middle(lambda: lesionflow("-C", self.root, *arguments)))
        return result

    def until_ready(self, *arguments: object) -> None:
        start = time.perf_counter()
        with served("-C", self.root, *arguments) as (process, _):
            seconds = time.perf_counter() - start
            with watched(process.pid) as sizes:
                time.sleep(0.3)
        show(f"{arguments[0]}, until it is ready", Measured(seconds, max(sizes)))


def new_study(root: Path, inputs: Inputs) -> Timer:
    timed = Timer(root)
    timed("init", "init")
    timed("add", "add", inputs.source)
    if inputs.external:
        timed("add --external", "add", inputs.site, "--external")
    return timed


def training(timed: Timer, inputs: Inputs) -> None:
    _stages(cold := timed("run fusion, cold", "run", "fusion"))
    shutil.copytree(inputs.new, inputs.source, dirs_exist_ok=True)
    _stages(again := timed("run fusion, 1% new images", "run"))
    print(f"  {again.seconds / cold.seconds:.0%} of the cold run")
    _stages(timed("run fusion, a train param changed", "run", "--set", "train.sensitivity=0.95"))
    idle = timed.quick("run, nothing stale", "run")
    bare = _middle(lambda: python("-m", "dvc", "repro", folder=timed.root))
    print(f"  {idle.seconds / bare.seconds:.2f} times dvc repro's {bare.seconds:.2f} s")
    timed.quick("status", "status")
    code = "import lesionflow, sys; lesionflow.Study(sys.argv[1]).status()"
    show("Python, Study.status", _middle(lambda: python("-c", code, timed.root)))


def analysis(timed: Timer, inputs: Inputs) -> None:
    timed("audit, outside a study", "audit", inputs.source, "--out", timed.root / "audit")
    timed(f"run {CHEAP}, cold", "run", CHEAP)
    timed("compare", "compare")
    timed("sweep fusion, 4 cells", "sweep", "fusion", "--grid", "train.model.C=0.25,0.5,1,4")
    timed(f"explain {CHEAP}", "explain", CHEAP)
    timed("calibrate fusion", "calibrate", inputs.site, "--recipe", "fusion")
    timed("run, to bring the report up to date", "run")
    timed("freeze", "freeze", "paper")


def prediction(timed: Timer, inputs: Inputs) -> None:
    first = gather([inputs.new], [])[0]
    one = first.image, "--mask", first.masks[0]
    timed.quick("predict, fusion, one image", "predict", *one, "--recipe", "fusion")
    lesions = [own for own in inputs.source.rglob("*") if own.name in ("benign", "malignant")]
    timed(f"predict, {CHEAP}, every lesion", "predict", *lesions, "--recipe", CHEAP)
    for recipe, most in (("fusion", ["--most", 100]), (CHEAP, [])):
        bundle = timed.root / "results" / recipe / "bundle"
        print(python(_INTERFACES, bundle, inputs.source, *most).output, end="", flush=True)


def operation(timed: Timer, _: Inputs) -> None:
    timed("retrain, which only applies the gate", "retrain", "fusion")
    timed("rollback", "rollback", "--recipe", "fusion", "--to", 1)
    timed("export", "export", timed.root / "exported", "--recipe", "fusion")
    timed.until_ready("serve", "--port", 0)
    timed.until_ready("schedule", "--cron", "0 0 29 2 *")
    timed.until_ready("ui")
    timed("clean", "clean")


def every_command(root: Path, inputs: Inputs) -> None:
    timed = new_study(root, inputs)
    for part in (training, analysis, prediction, operation):
        part(timed, inputs)


def without_data(scratch: Path) -> None:
    timed = Timer(scratch)
    timed.quick("--help", "--help")
    timed.quick("recipes", "recipes")
    timed("demo", "demo", "demo")


def automatic(root: Path, inputs: Inputs) -> None:
    """Orchestration is all but the stages' own work, plus each import during that work."""
    shutil.copytree(inputs.new, inputs.source, dirs_exist_ok=True)
    timed = new_study(root, inputs)
    cold = timed("run fusion-auto, cold", "run", variables={"PYTHONPROFILEIMPORTTIME": "1"})
    _stages(cold)
    logs = "\n".join(
        log.read_text() for log in root.glob(".lesionflow/logs/*.log") if log.stem != "prefect"
    )
    events = re.findall(rf'^{progress.RELAY_PREFIX}(\{{"worked.*)', logs, re.MULTILINE)
    around = cold.seconds - sum(json.loads(event)["worked"] for event in events)
    imports = sum(map(int, re.findall(r"^import time: +(\d+) ", logs, re.MULTILINE))) / 1e6
    print(
        f"  orchestration: {around:.1f} s around the stages and {imports:.1f} s of imports in "
        f"them, {(around + imports) / cold.seconds:.1%}"
    )
    image = gather([inputs.new], [])[0].image
    timed.quick("predict, fusion-auto, one image", "predict", image)
