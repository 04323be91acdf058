"""A metric that gives half a point to a wrong topic if the comment still reaches the right manager."""

MANAGERS = {
    "cleanliness": "housekeeping",
    "noise": "housekeeping",
    "food": "kitchen",
    "price": "front office",
    "staff": "front office",
}


def routed(answer: str, row: dict[str, str]) -> tuple[float, str]:
    """Return the row's score, and feedback for the model that rewrites the prompt."""
    topic, truth = answer.strip(" .\n").lower(), row["topic"]
    if topic == truth:
        return 1.0, ""
    if topic not in MANAGERS:
        return 0.0, f"The reply has to be exactly one of: {', '.join(MANAGERS)}."
    if MANAGERS[topic] == MANAGERS[truth]:
        return 0.5, f"The right manager gets this comment, but its topic is {truth}."
    return 0.0, f"This comment went to the {MANAGERS[topic]} manager, and belongs with the {MANAGERS[truth]} manager."
