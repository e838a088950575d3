"""Scenes, cameras and codecs with known text, for the demo, the tests and training."""
