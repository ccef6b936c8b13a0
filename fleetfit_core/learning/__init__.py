"""Arrays in, arrays out: nothing here knows of MQTT, files or clocks."""
