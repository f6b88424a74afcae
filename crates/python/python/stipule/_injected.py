"""Parameters that an agent framework fills in. Taken for arguments, they would be the model's to set."""

import inspect
from typing import Annotated, get_args, get_origin

# The frameworks' top-level packages. Going by names means that none of them is imported.
FRAMEWORKS = (
    "agent_framework",
    "autogen_core",
    "fastmcp",
    "google.adk",
    "langchain",
    "langchain_core",
    "langgraph",
    "llama_index",
    "mcp",
    "pydantic_ai",
    "strands",
)
ENDINGS = ("Context", "ContextWrapper", "Runtime", "RunnableConfig", "RunManager", "InjectedToolArg")
# A program's own package may well have one of these names, so only these very classes count there.
CLASSES = (("agents", "RunContextWrapper"), ("workflows", "Context"))
# Some frameworks inject by name alone.
NAMES = ("ctx", "run_manager", "tool_context")


def is_injected(parameter: inspect.Parameter, hint: object) -> bool:
    """`hint` is its resolved annotation, or `None` if it has none."""
    if hint is None and parameter.name in NAMES:
        return True
    return _is_context(parameter.default) or _holds_context(hint, set())


def _holds_context(hint: object, seen: set[int]) -> bool:
    """Looks through unions, generics, `Annotated` and aliases, which may be recursive."""
    if hasattr(hint, "__value__"):
        if id(hint) in seen:
            return False
        seen.add(id(hint))
        if _holds_context(hint.__value__, seen):
            return True
    origin = get_origin(hint)
    parts = [*get_args(hint), *([] if origin in (None, Annotated) else [origin])]
    return _is_context(hint) or any(_holds_context(part, seen) for part in parts)


def _is_context(value: object) -> bool:
    """Whether it is a framework's context class, a subclass of one, or an instance."""
    kind = value if isinstance(value, type) else type(value)
    return any(_is_a_frameworks(base) for base in kind.__mro__)


def _is_a_frameworks(kind: type) -> bool:
    module = f"{kind.__module__}."
    if kind.__name__.endswith(ENDINGS) and any(module.startswith(f"{package}.") for package in FRAMEWORKS):
        return True
    return (module.partition(".")[0], kind.__name__) in CLASSES
