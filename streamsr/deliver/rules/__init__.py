"""Which sightings, and which outages, are worth an alert."""
