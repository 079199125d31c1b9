from hypothesis import example, given
from hypothesis import strategies as st

from streamer.streams.readings import parse_objects


@given(st.from_regex(r"-?[0-9]{0,20}(e-?[0-9]{1,3})?[0-9a-fA-FkWhm_:-]{0,20}", fullmatch=True))
@example("6f1c2a9e-0b7d-4c1e-9a53-1d2e3f4a5b6c")
@example("12345678901234567kWh")
@example("1234567890123456m3")
def test_a_column_of_ids_is_parsed_like_any_other(text):
    assert parse_objects([text]).tobytes() == parse_objects([text, "on"])[:1].tobytes()
