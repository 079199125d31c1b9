import pytest

from streamer.config.loading import load_settings
from streamer.core.errors import InputError
from streamer.files.named_fields import NamedFields
from streamer.files.reader import open_feed
from streamer.parsers import Decoder


def check_targets(tmp_path, text, *targets):
    (path := tmp_path / "kiln.jsonl").write_text(text)
    with open_feed(path) as feed:
        chunks = list(feed)
        return NamedFields(load_settings(None, {"target": targets}, {})).check_chunks(chunks, feed)


def test_decoding_stops_once_every_target_has_appeared(tmp_path, monkeypatch):
    chunks = check_targets(tmp_path, '{"a":1}\n{"b":{"c":2}}\n' * 100, "a", "b")
    calls, decode = [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *args: calls.append(args) or decode(*args))
    assert sum(map(len, chunks)) == 200
    assert len(calls) == 2


def test_a_target_may_first_appear_in_the_last_message(tmp_path):
    text = '{"a":1}\n' * 2000 + '{"temp":1}\n'
    assert sum(map(len, check_targets(tmp_path, text, "temp"))) == 2001
    with pytest.raises(InputError, match=r"no field 'tmp'\. Did you mean 'temp'"):
        list(check_targets(tmp_path, text, "a", "tmp"))
