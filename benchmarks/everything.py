"""Every benchmark of speed and memory, in about an hour and a half on two cores.

    python benchmarks/everything.py DATA [PART...] [--mias FOLDER] [--peers PYTHON]

DATA holds busi/, breast-lesions-usg/, ddti/ and mias-sample/. `make benchmark` installs the peers.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import commands
import sizes
from measuring import machine, measured

HERE = Path(__file__).resolve().parent


class Parts:
    """Each public method is one. A study that two parts need is made by the first to run."""

    def __init__(self, data: Path, mias: Path | None, peers: Path | None, scratch: Path) -> None:
        self._data, self._mias, self._peers, self._scratch = data, mias, peers, scratch

    def _script(self, name: str, *arguments: object, python: object = sys.executable) -> None:
        done = measured(python, HERE / f"{name}.py", *arguments)
        print(done.output.replace(f"{machine()}\n", ""), end="")
        commands.show(f"{name}.py, with its peers", done)

    def _size(self, make, data: Path, *, keep: bool = False) -> None:
        print(make.__doc__)
        shutil.rmtree(folder := self._scratch / make.__name__, ignore_errors=True)
        commands.every_command(folder / "study", make(data, folder))
        if not keep:
            shutil.rmtree(folder)

    def _busi_study(self) -> Path:
        """With `fusion` trained."""
        if not (root := self._scratch / "busi" / "study").exists():
            commands.new_study(root, sizes.busi(self._data, root.parent))("run", "run", "fusion")
        return root

    def start(self) -> None:
        commands.without_data(self._scratch)

    def small(self) -> None:
        self._size(sizes.small, self._data)

    def busi(self) -> None:
        self._size(sizes.busi, self._data, keep=True)

    def large(self) -> None:
        self._size(sizes.large, self._data)

    def mammograms(self) -> None:
        if not self._mias:
            return print("Not run: give the whole of mini-MIAS with --mias.")
        self._size(sizes.mammograms, self._mias)

    def automatic(self) -> None:
        shutil.rmtree(folder := self._scratch / "automatic", ignore_errors=True)
        commands.automatic(folder / "study", inputs := sizes.busi(self._data, folder))
        bundle = folder / "study/results/fusion-auto/bundle"
        self._script("serving", bundle, next(inputs.source.rglob("malignant")))

    def sweep(self) -> None:
        for key, value in (("user.name", "benchmark"), ("user.email", "benchmark@localhost")):
            subprocess.run(["git", "-C", self._busi_study(), "config", key, value], check=True)
        self._script("sweep", self._busi_study(), "fusion")

    def bootstrap(self) -> None:
        self._script("bootstrap")

    def ingest(self) -> None:
        self._script("ingest", self._data / "busi")

    def backbones(self) -> None:
        self._script("backbones", self._data / "busi")

    def deep_stack(self) -> None:
        self._script("deep_stack", self._busi_study(), "--seeds", 0)

    def handcrafted(self) -> None:
        self._script("handcrafted", self._data / "busi", python=self._peers or sys.executable)

    def wavelet_cnn(self) -> None:
        if not importlib.util.find_spec("ptwt"):
            return print("Not run: install ptwt.")
        self._script("wavelet_cnn")

    def bandelet(self) -> None:
        self._script("bandelet", self._data / "busi", self._data / "ddti")

    def texture(self) -> None:
        self._script("texture", self._mias or self._data / "mias-sample/all-mias")

    def training(self) -> None:
        self._script("training")


if __name__ == "__main__":
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"by default all of: {' '.join(names)}")
    parser.add_argument("--mias", type=Path, help="the folder of all 322 films")
    parser.add_argument("--peers", type=Path, help="a Python with MIRP and PyRadiomics")
    parser.add_argument("--scratch", type=Path, help="keep the studies here; needs 30 GB")
    given = parser.parse_intermixed_args()
    if unknown := set(given.parts) - set(names):
        parser.error(f"there is no part {min(unknown)}")
    print(machine())
    with nullcontext(given.scratch) if given.scratch else tempfile.TemporaryDirectory() as scratch:
        Path(scratch).mkdir(exist_ok=True)
        parts = Parts(given.data.resolve(), given.mias, given.peers, Path(scratch).resolve())
        for name in given.parts or names:
            print(f"\n== {name}", flush=True)
            getattr(parts, name)()
