"""The MQTT source and sink."""
