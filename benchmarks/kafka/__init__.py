"""Benchmarks against a real Kafka broker, whose jars are in TEST_KAFKA_HOME."""
