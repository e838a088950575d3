"""Turns tracks into sightings: when to read each line, which lines are the same, and what to say of them."""
