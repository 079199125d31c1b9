"""Announces forecasts and problems to Home Assistant by MQTT discovery."""
