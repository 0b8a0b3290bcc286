"""Self-contained HTML pages. Every value is escaped."""

import base64
from pathlib import Path

import jinja2

from lesionflow.study.storage import replace_file


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    replace_file(path, environment.get_template(template).render(values).encode())
