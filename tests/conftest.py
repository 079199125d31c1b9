from hypothesis import HealthCheck, settings

from tests.support.brokers import broker  # noqa: F401
from tests.support.kafka import kafka  # noqa: F401
from tests.support.rabbitmq import rabbitmq  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
