import inspect
import warnings


def warn(message: str) -> None:
    """Points at the nearest caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and str(frame.f_globals.get("__package__")).split(".")[0] == "mir":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
