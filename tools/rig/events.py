"""What holds of any daemon's events."""

from collections import defaultdict


def assert_consistent(events):
    """No gap in `seq`; each sighting has one start and one end; a camera goes on and off by turns."""
    stored = [event for event in events if event["type"] != "heartbeat"]
    assert [event["seq"] for event in stored] == list(range(stored[0]["seq"], stored[0]["seq"] + len(stored)))
    sightings, online = defaultdict(list), {}
    for event in stored:
        if event["type"] in ("alert", "passage", "value"):
            continue
        if event["type"].startswith("text."):
            assert online[event["camera"]]
            sightings[event["id"]].append(event["type"])
        else:
            assert online.get(event["camera"]) != (event["type"] == "camera.online")
            online[event["camera"]] = event["type"] == "camera.online"
    for first, *between, last in sightings.values():
        assert (first, last) == ("text.new", "text.end")
        assert set(between) <= {"text.update"}
