import os

import pytest

# The peers report usage unless told not to. Every test, and what it starts, inherits this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"


@pytest.fixture
def tmp_path(tmp_path_factory):
    """pytest would name it after the test. Messages quote paths, so a test could find its own
    name in any of them, as `"overwrite" in message` would in test_never_overwrites_its_input."""
    return tmp_path_factory.mktemp("t")
