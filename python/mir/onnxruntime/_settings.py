"""The arguments of install(). They lie in the environment, so that child processes have them."""

import json
import os
from dataclasses import asdict, dataclass

_VARIABLE = "MIR_ONNXRUNTIME_SETTINGS"


@dataclass(frozen=True)
class Settings:
    fallback: bool = True
    skip_padding: bool = False
    precision: str | None = None
    compare: bool = False


def store(settings: Settings) -> None:
    os.environ[_VARIABLE] = json.dumps(asdict(settings))


def current() -> Settings:
    return Settings(**json.loads(os.environ.get(_VARIABLE, "{}")))
