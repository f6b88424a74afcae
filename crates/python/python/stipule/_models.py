"""What the adapters need to know of the model that a framework has been given."""


def needs_constant_tools(model: object) -> bool:
    """Claude's thinking blocks are signed over the list of tools, so a request that changes the list fails.

    `model` is a name, or a framework's object for a model.
    """
    names = [model, *(getattr(model, attribute, None) for attribute in ("model", "model_name", "model_id"))]
    return any(isinstance(name, str) and "claude" in name.lower() for name in names)
