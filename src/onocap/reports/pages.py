"""Self-contained HTML pages, with embedded images and audio, and escaped text."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from onocap.storage import write_atomically

_environment = Environment(loader=PackageLoader("onocap.reports"), autoescape=True)


def write_page(path: Path, template: str, **values: Any) -> None:
    with write_atomically(path) as temporary_path:
        page = _environment.get_template(template).stream(values)
        page.dump(str(temporary_path), "utf-8", "replace")


def encode_data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_png_uri(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return encode_data_uri("image/png", file.getvalue())
