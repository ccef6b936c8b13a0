"""Topics, messages and the one MQTT link."""
