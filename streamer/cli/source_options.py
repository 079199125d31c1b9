"""The options of commands that connect to a source."""

from streamer.cli.options import (
    combine_options,
    flag_option,
    login_options,
    repeatable_option,
    value_option,
)

kafka_options = combine_options(
    value_option("--sasl-mechanism", "NAME", "PLAIN (default), SCRAM-SHA-256 or SCRAM-SHA-512."),
    repeatable_option("--kafka-option", "NAME=VALUE", "A property of librdkafka."),
)
group_option = value_option("--group", "NAME", "The Kafka consumer group. Default: streamer.")

subscription_options = combine_options(
    repeatable_option(
        "--topic",
        "FILTER",
        "What to subscribe to, with + and #. Default: everything. Or a Kafka topic.",
    ),
    flag_option("--bind", "Bind the ZeroMQ socket instead of connecting it."),
    value_option("--protocol", "auto|5|3.1.1", "The MQTT version. Default: 5, else 3.1.1."),
    value_option("--keepalive", "SECONDS", "How soon a dead connection is noticed. Default: 30."),
    value_option("--token-file", "FILE", "The token of an HTTP source. Or set STREAMER_TOKEN."),
    login_options,
)
source_options = combine_options(subscription_options, kafka_options)
