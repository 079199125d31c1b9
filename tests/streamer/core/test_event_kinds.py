from pathlib import Path

from streamer.core.event_kinds import EVENT_KINDS


def test_every_kind_is_listed_once_and_documented():
    manual = (Path(__file__).parents[3] / "docs/reference/outputs.md").read_text()
    assert len(set(EVENT_KINDS)) == len(EVENT_KINDS)
    assert [kind for kind in EVENT_KINDS if f"`{kind}`" not in manual] == []
