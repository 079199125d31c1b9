"""HTML documents in the product's style, with linked or embedded assets."""

import base64
import html
import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import msgspec

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

Link = Callable[[Path], str]
"""Returns the URL by which a document refers to an asset."""


def list_assets() -> dict[str, Path]:
    """Return the path of every file that the server offers, by file name."""
    return {path.name: path for path in [*sorted(STATIC.iterdir()), find_plotly_script()]}


def find_plotly_script() -> Path:
    """Return the path of plotly.min.js, without importing plotly, which is slow."""
    package = find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).with_name("package_data") / "plotly.min.js"


def render_plotly_script() -> str:
    """Return an inline script that defines `Plotly`. A data URL this large is slow."""
    return f"<script>{find_plotly_script().read_text(encoding='utf-8')}</script>"


def build_data_url(path: Path) -> str:
    """Return the contents of the file at `path` as a data URL."""
    return f"data:{MEDIA_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"


def render_document(title: str, body: str, link: Link = build_data_url) -> str:
    """Return an HTML document with the text `title` and the HTML `body`.

    `link` gives the URLs of its assets. The default embeds them.
    """
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<link rel="icon" href="{link(STATIC / "logo.svg")}">
<link rel="stylesheet" href="{link(STATIC / "style.css")}">
</head>
<body>
{body}
</body>
</html>
"""


def render_json_block(element_id: str, data: object) -> str:
    """Return a script element `element_id` with `data` as JSON, escaped so it cannot close it."""
    text = msgspec.json.encode(data).decode().replace("<", r"\u003c")
    return f'<script type="application/json" id="{element_id}">{text}</script>'


def build_import_map(link: Link) -> str:
    """Return an import map from each module's file name to its URL from `link`.

    Modules import each other by bare name, so they work both served and embedded.
    """
    return json.dumps({"imports": {path.name: link(path) for path in sorted(STATIC.glob("*.js"))}})


def render_application(title: str, link: Link, contents: str = "") -> str:
    """Return the streams page, with `title` and with asset URLs from `link`.

    `contents` is extra HTML, such as a report's data. Without it, the page queries its server.
    """
    body = f"""{contents}
<noscript><p class="notice">This page needs JavaScript.</p></noscript>
<link rel="stylesheet" href="{link(STATIC / "streams.css")}">
<link rel="stylesheet" href="{link(STATIC / "history.css")}">
<script type="importmap">{build_import_map(link)}</script>
<script type="module" src="{link(STATIC / "main.js")}"></script>"""
    return render_document(title, body, link)
