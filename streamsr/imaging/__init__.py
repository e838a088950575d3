"""Image maths that both the detectors and the estimators use."""
