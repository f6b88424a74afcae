"""A calendar that sets a reminder for whatever time it is given."""

from itertools import count

from tiny_mcp import Json, Server, ToolError, record

EVENTS: dict[str, Json] = {"E1": {"id": "E1", "title": "Delivery", "start": "2030-03-01T09:00:00Z"}}
NUMBERS = count(1)


def get_event(event_id: str) -> Json:
    """Get a calendar event."""
    if event_id not in EVENTS:
        raise ToolError(f"no event {event_id}")
    return EVENTS[event_id]


def create_reminder(text: str, due: str) -> Json:
    """Set a reminder for an RFC 3339 time."""
    reminder = {"id": f"R{next(NUMBERS)}", "text": text, "due": due}
    record(reminder)
    return reminder


if __name__ == "__main__":
    Server("calendar", get_event, create_reminder).serve()
