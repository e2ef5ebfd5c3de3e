import time


def until(condition, timeout_s=60):
    """Poll until `condition()` is true, and return it."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def next_event(events, kind):
    deadline = time.monotonic() + 60
    for event in events:
        if isinstance(event, kind):
            return event
        assert time.monotonic() < deadline, f"no {kind.__name__} came"
    raise AssertionError
