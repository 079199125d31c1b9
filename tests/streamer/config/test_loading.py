import pytest
import structlog

from streamer.config.loading import load_settings
from streamer.core.errors import InputError


@pytest.fixture
def load_config(tmp_path):
    def load_config(text="", environ=None, **flags):
        path = tmp_path / "streamer.toml"
        path.write_text(text)
        return load_settings(path, flags, environ or {})

    return load_config


def test_flags_override_variables_which_override_the_file(load_config):
    text = 'horizon = 2\nseed = 2\nkey = "file"\n[topics."a/#"]\nhorizon = 9\nkey = "own"'
    environ = {"STREAMER_HORIZON": "3", "STREAMER_SEED": "3"}
    settings = load_config(text, environ, horizon="4", seed=None, target=())
    default, matching = settings.get_topic_options("b"), settings.get_topic_options("a/b")
    assert (default.horizon, default.seed, default.key) == (4, 3, "file")
    assert (matching.horizon, matching.seed, matching.key) == (4, 3, "own")


def test_a_scalar_is_a_list_of_one(load_config):
    options = load_config('target = "a,b"\nmissing = -200\nshape = 16\ninputs = "x, y"').defaults
    assert options.target == ("a,b",)
    assert options.missing == ("-200",)
    assert options.shape == (16,)
    assert options.inputs == ("x", "y")


def test_empty_inputs_mean_none_and_other_empty_variables_are_unset(load_config):
    assert load_config(inputs="").defaults.inputs == ()
    options = load_config("", {"STREAMER_INPUTS": "", "STREAMER_HORIZON": ""}).defaults
    assert (options.inputs, options.horizon) == ((), None)


def test_variables_give_lists_limits_and_the_config(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text("weight-decay = 0.5")
    environ = {"STREAMER_TARGET": "a,b", "STREAMER_LIMITS_STREAMS": "7"}
    settings = load_settings(None, {}, environ | {"STREAMER_CONFIG": str(path)})
    assert settings.defaults.target == ("a", "b")
    assert settings.defaults.weight_decay == 0.5
    assert settings.limits.streams == 7


SOURCES = """
topic = "all/#"
[[sources]]
url = "mqtt://localhost:1"
[[sources]]
url = "mqtt://localhost:2"
topic = ["own/#"]
"""


def test_sources_inherit_top_level_keys(load_config):
    assert [source.topic for source in load_config(SOURCES).sources] == [("all/#",), ("own/#",)]


def test_a_source_on_the_command_line_replaces_the_listed_ones(load_config):
    (known,) = load_config(SOURCES, source="mqtt://localhost:2").sources
    assert known.topic == ("own/#",)
    (other,) = load_config(SOURCES, source="mqtt://localhost:3", topic=("x",)).sources
    assert (other.url, other.topic) == ("mqtt://localhost:3", ("x",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizn = 1", "unknown key 'horizn'. Did you mean 'horizon'"),
        ('[topics."a"]\ntargets = 1', """[topics."a"]: unknown key 'targets'. Did you mean"""),
        ("horizon = -1", "horizon: a number of cases must be from 0 to 1000, not -1"),
        ('task = "regresion"', "Did you mean 'regression'?"),
        ("shape = [4, 0]", "shape must be a list"),
        ("lr = nan", "lr must be a number"),
        ('[topics."a"]\nlisten = "x"', "'listen' belongs at the top"),
        ("streams = 5", "belongs under [limits]"),
        ('topics = ["a"]', "use topic."),
        ('[topics."a/#/b"]', "# must come last"),
        ("[[sources]]\nbind = true", "source 1 has no url"),
        ("[sources]\nbind = true", "[[sources]]"),
        ("a = ", "not valid TOML"),
    ],
)
def test_an_invalid_config_reports_the_cause(load_config, text, message):
    with pytest.raises(InputError) as raised:
        load_config(text)
    assert message in str(raised.value)


def test_an_invalid_flag_or_variable_is_named(load_config):
    with pytest.raises(InputError, match="--weight-decay must be a number"):
        load_config(weight_decay="much")
    with pytest.raises(InputError, match="STREAMER_SEED must be a whole number"):
        load_config("", {"STREAMER_SEED": "1.5"})


def test_only_a_variable_similar_to_a_known_one_logs_a_warning(load_config):
    with structlog.testing.capture_logs() as logs:
        load_config("", {"STREAMER_HORIZN": "1", "STREAMER_SERVICE_HOST": "x"})
    assert [entry["near"] for entry in logs] == ["STREAMER_HORIZON"]


def test_an_invisible_character_is_named(load_config):
    with pytest.raises(InputError, match=r"line 1.*no-break space"):
        load_config("horizon =\u00a02")
