"""Read a source as it was downloaded, and pack its images, outlines and manifest."""

import shutil
import sys

from ..errors import UserError
from ..study.cache import Cache
from ..study.ingesting import ingest_source
from ..study.layout import Layout
from ..study.params import Params
from ..study.stamps import INGESTED_STAMP, missing_source, stamp_path
from ._runner import run_stage


def ingest(layout: Layout, params: Params, name: str) -> None:
    source, data, out = params.sources[name], layout.data / name, layout.ingest / name
    if not data.exists():
        raise UserError(missing_source(name))
    ingest_source(data, source, source.table_in(layout.root), out, Cache(layout.cache))
    shutil.copyfile(stamp_path(layout, f"ingest@{name}"), out / INGESTED_STAMP)


if __name__ == "__main__":
    run_stage("ingest", lambda layout, params: ingest(layout, params, sys.argv[1]))
