"""The card as one HTML page that needs no other file."""

import html
from pathlib import Path

from streamer.audit.card import Card
from streamer.web.document import (
    STATIC,
    build_data_url,
    build_import_map,
    render_document,
    render_json_block,
    render_plotly_script,
)

SCRIPT = Path(__file__).with_name("page.js")


def render_card_page(card: Card) -> str:
    """Return `card` as a self-contained HTML document."""
    body = f"""{render_json_block("card", card)}
<noscript><p class="notice">{html.escape(card["verdict"])} The rest needs JavaScript.</p></noscript>
<link rel="stylesheet" href="{build_data_url(STATIC / "streams.css")}">
{render_plotly_script()}
<script type="importmap">{build_import_map(build_data_url)}</script>
<script type="module" src="{build_data_url(SCRIPT)}"></script>"""
    return render_document(f"Model card: {card['stream']}", body)
