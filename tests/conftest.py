"""The peers report usage unless told not to. Every test, and what it starts, inherits this."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
