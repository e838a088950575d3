"""Matches sightings against rules, and delivers the alerts."""
