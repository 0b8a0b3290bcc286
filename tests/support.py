"""Makers of test data, and a quick way to run a study's stages without DVC or Prefect."""

import contextlib
import importlib
import io
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pydicom
from lesionflow.stages.merge import merge
from PIL import Image
from pydicom.dataset import Dataset as Dicom
from pydicom.dataset import FileMetaDataset

from lesionflow import Study
from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Dataset
from lesionflow.datasets.phantoms import Scanner, phantom
from lesionflow.datasets.readers import recognise
from lesionflow.datasets.reading import list_source, load_entries
from lesionflow.datasets.source import Source
from lesionflow.reporting.mlflow_store import tracking_uri
from lesionflow.study.ingesting import ingest_source
from lesionflow.study.params_file import ParamsFile
from lesionflow.study.recipe import RECIPE_STAGES

SCANNER = Scanner(112, 1.3, 50, 0)


def scan(seed, malignant=False):
    return phantom(np.random.default_rng(seed), SCANNER, malignant=malignant)


def encoded(array, kind="PNG", **options):
    stream = io.BytesIO()
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(
        stream, kind, **options
    )
    return stream.getvalue()


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def dicom(pixels, photometric="MONOCHROME2", bits=None, syntax=None, **tags):
    dataset = Dicom()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = pydicom.uid.UltrasoundImageStorage
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    if syntax == pydicom.uid.ExplicitVRBigEndian:
        dataset.PixelData = pixels.byteswap().tobytes()
    if syntax and syntax.is_compressed:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    stream = io.BytesIO()
    pydicom.dcmwrite(stream, dataset, enforce_file_format=True)
    return stream.getvalue()


def write_cases(folder, seeds):
    """Class folders with a mask beside each image. Odd seeds are malignant."""
    for seed in seeds:
        pixels, mask = scan(seed, seed % 2)
        own = folder / ("benign", "malignant")[seed % 2]
        save(own / f"secret{seed:04}.png", pixels)
        save(own / f"secret{seed:04}_mask.png", mask)
    return folder


def read(path, table=None, **options):
    """A source's listing, and each image as it loads, by file name."""
    with Files(path) as files:
        listing = list_source(Dataset(files, Source(reader=recognise(files), **options), table))
        return listing, {one.entry.file: one for one in load_entries(listing.entries, files)}


def new_study(root, cache=None, external=None, **sources):
    study = Study.init(root)
    if cache:
        study.layout.private.mkdir()
        study.layout.cache.symlink_to(cache)
    for name, path in sources.items():
        study.add(path, name=name)
    if external:
        study.add(external, name="outside", external=True)
    return study


def run_stages(study, recipe=None, sets=()):
    """Everything up to `merge`, and then the recipe's stages if one is named."""
    layout, file = study.layout, ParamsFile(study.layout.params)
    if recipe:
        file.include_recipe(recipe)
        file.set("validate.resamples=100", [recipe])
    for assignment in sets:
        file.set(assignment, [recipe])
    params = file.save()
    for folder in (layout.root / "work", layout.results / str(recipe)):
        shutil.rmtree(folder, ignore_errors=True)
    for name, source in params.sources.items():
        table = source.table and layout.root / source.table
        ingest_source(layout.data / name, source, table, layout.ingest / name)
    merge(layout, params)
    shutil.copyfile(layout.merge / layout.ledger.name, layout.ledger)
    if not recipe:
        return study.cohort().set_index("file")
    with contextlib.chdir(layout.root):
        for kind in RECIPE_STAGES:
            stage = getattr(importlib.import_module(f"lesionflow.stages.{kind}"), kind)
            stage(layout.recipe(recipe, tuple(params.sources)), params.recipes[recipe])
    return study.predictions(recipe)


def command(*arguments, **options):
    line = [sys.executable, "-m", "lesionflow.flows", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


def tool(root, *arguments):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        arguments, cwd=root, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def runs(study):
    import mlflow

    client = mlflow.MlflowClient(tracking_uri(study.layout))
    return client.search_runs([client.get_experiment_by_name("lesionflow").experiment_id])


@contextlib.contextmanager
def started(*arguments, **options):
    """A command that runs until Ctrl-C, which it gets on leaving."""
    line = [sys.executable, "-m", "lesionflow.flows", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def until(condition, seconds=120, pause=0.05):
    """Its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return value
