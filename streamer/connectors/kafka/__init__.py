"""Kafka, through confluent-kafka, which is the optional extra `kafka`."""
