"""The always-on part: a supervised process for each camera, and their events published."""
