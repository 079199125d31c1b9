"""`python -m benchmarks.kafka kills|bridge|failover|throughput`, with TEST_KAFKA_HOME set."""

import argparse
import tempfile
from pathlib import Path

import structlog

from benchmarks.kafka.kills import check_bridge, check_workers
from benchmarks.kafka.speed import report_failover, report_throughput
from tests.support.kafka import HOME, KafkaBroker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["kills", "bridge", "failover", "throughput"])
    parser.add_argument("--kills", type=int, help="Default: 30 for workers, 10 for the bridge.")
    parser.add_argument("--streams", type=int, help="Default: 1,000 to move, 100 for throughput.")
    parser.add_argument("--turns", type=int, default=3, help="Bursts for throughput.")
    parser.add_argument("--burst", type=int, default=200_000, help="Messages in each.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not HOME:
        parser.error("Set TEST_KAFKA_HOME as .ci/run does.")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    with tempfile.TemporaryDirectory() as name, KafkaBroker(directory := Path(name)) as kafka:
        match options.name:
            case "kills":
                check_workers(kafka, directory, options.kills or 30, options.seed)
            case "bridge":
                check_bridge(kafka, directory, options.kills or 10, options.seed)
            case "failover":
                report_failover(kafka, directory, options.streams or 1000)
            case "throughput":
                stream_count = options.streams or 100
                report_throughput(kafka, directory, stream_count, options.turns, options.burst)


if __name__ == "__main__":
    main()
