"""A golden is replaced whole or not at all, and nothing else in its folder changes."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from file_faults import FAIL, KILL, fault_at_each_change, run_with_faults, snapshot, visible
from onnx.helper import make_node
from onnx_models import BIN, make_model, random, tool

RELEASED = Path(__file__).parents[2] / "released/0.1.0/goldens"
X = random(4)
GOLDEN = Path("work/golden")
REPLACE = ["mir", "golden", "new.onnx", "-o", GOLDEN]


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights").mkdir()
    old = make_model([make_node("Add", "xw", "y", "add")], {"x": X}, constants={"w": X})
    onnx.save(old, "old.onnx", save_as_external_data=True, location="weights/w", size_threshold=0)
    onnx.save(make_model([make_node("Neg", "x", "y")], {"x": X}), "new.onnx")
    tool("mir", "golden", "old.onnx", "-o", GOLDEN, "--per-node")
    tool("mir", "golden", "new.onnx", "-o", "clean")


def add_file(name):
    (GOLDEN / name).parent.mkdir(parents=True, exist_ok=True)
    (GOLDEN / name).write_text("mine")


def expect_refusal(cause, *line):
    before = snapshot(".")
    assert cause in tool(*line, status=2).stderr
    assert snapshot(".") == before


def list_as_released():
    """Release 0.1.0 listed only the entries at the top."""
    settings = json.loads((GOLDEN / "data.json").read_text())
    tops = {name.split("/")[0] for name in settings["written_by_mir_golden"]}
    (GOLDEN / "data.json").write_text(json.dumps({"written_by_mir_golden": sorted(tops)}))


def test_nothing_of_the_earlier_golden_stays():
    GOLDEN.chmod(0o750)
    tool(*REPLACE)
    assert snapshot(GOLDEN) == snapshot("clean")
    assert os.listdir("work") == ["golden"]
    assert GOLDEN.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    "name", ["a.txt", ".draft-1/a", "test_data_set_0/x.npy", "weights/a", "nodes/mine/model.onnx"]
)
def test_other_files_are_kept(name, is_released):
    if is_released:
        list_as_released()
    add_file(name)
    tool(*REPLACE)
    folders = {str(folder): None for folder in Path(name).parents[:-1]}
    assert snapshot(GOLDEN) == snapshot("clean") | folders | {name: b"mine"}


def test_a_file_is_not_its_own_just_for_its_name():
    add_file("test_data_set_0/input_1.pb")
    tool(*REPLACE)
    assert (GOLDEN / "test_data_set_0/input_1.pb").read_text() == "mine"
    onnx.save(make_model([make_node("Add", "xz", "y")], {"x": X, "z": X}), "new.onnx")
    expect_refusal("input_1.pb exists and is not from an earlier golden", *REPLACE)


def test_half_of_a_nodes_case_is_not_left_behind():
    add_file("nodes/0000_Add_add/test_data_set_0/x.npy")
    expect_refusal("x.npy exists and is not from an earlier golden", *REPLACE)
    tool("mir", "golden", "old.onnx", "-o", GOLDEN, "--per-node", "--seed", 1)
    assert "2 passed" in tool("mir", "test", GOLDEN).stdout


@pytest.mark.parametrize("name", ["model.onnx", "test_data_set_0"])
def test_a_link_is_neither_replaced_nor_followed(name):
    elsewhere = (GOLDEN / name).rename("elsewhere").resolve()
    (GOLDEN / name).symlink_to(elsewhere)
    expect_refusal(f"{name} exists and is not from an earlier golden", *REPLACE)


def test_the_list_reaches_nothing_outside_the_folder():
    settings = json.loads((GOLDEN / "data.json").read_text())
    outside = Path("old.onnx").resolve()
    settings["written_by_mir_golden"] += ["../../old.onnx", str(outside), "..", ".", "", 7]
    (GOLDEN / "data.json").write_text(json.dumps(settings))
    tool(*REPLACE)
    assert outside.exists()
    assert snapshot(GOLDEN) == snapshot("clean")


@pytest.mark.parametrize("name", sorted(os.listdir(RELEASED)))
def test_a_released_golden_is_replaced(name):
    shutil.rmtree(GOLDEN)
    shutil.copytree(RELEASED / name, GOLDEN)
    tool(*REPLACE)
    assert snapshot(GOLDEN) == snapshot("clean")


def test_what_is_read_from_the_golden_stays_in_place():
    def inodes():
        names = ["model.onnx", "weights/w", "test_data_set_0/input_0.pb"]
        return [(GOLDEN / name).stat().st_ino for name in names]

    before = inodes()
    inputs = ["--inputs", GOLDEN / "test_data_set_0"]
    tool("mir", "golden", GOLDEN / "model.onnx", *inputs, "-o", GOLDEN)
    assert inodes() == before
    assert "1 passed" in tool("mir", "test", GOLDEN).stdout
    tool(*REPLACE)
    assert snapshot(GOLDEN) == snapshot("clean")


def test_what_is_read_is_neither_overwritten_nor_deleted():
    output = GOLDEN / "test_data_set_0/output_0.pb"
    expect_refusal("output_0.pb, which is being read", *REPLACE, "-i", f"x={output}")
    node = GOLDEN / "nodes/0000_Add_add/model.onnx"
    expect_refusal("model.onnx, which is being read", "mir", "golden", node, "-o", GOLDEN)


def test_external_data_may_not_take_the_name_of_a_goldens_file():
    model = onnx.load("old.onnx")
    onnx.save(model, "new.onnx", save_as_external_data=True, location="data.json", size_threshold=0)
    expect_refusal("external data is called 'data.json'", *REPLACE)


def test_the_working_folder_stays_the_same_folder():
    before = GOLDEN.stat().st_ino
    tool("mir", "golden", "../../new.onnx", "-o", ".", cwd=GOLDEN)
    assert GOLDEN.stat().st_ino == before
    assert snapshot(GOLDEN) == snapshot("clean")


@pytest.mark.parametrize("name", [".", "test_data_set_0", "nodes/0000_Add_add"])
def test_a_read_only_folder_leaves_the_golden_whole(name):
    before = snapshot("work")
    (GOLDEN / name).chmod(0o555)
    # Root heeds permissions only without its capabilities.
    plain = ["setpriv", "--inh-caps=-all", "--bounding-set=-all"] if os.geteuid() == 0 else []
    done = subprocess.run([*plain, BIN / "mir", *REPLACE[1:]], capture_output=True, text=True)
    (GOLDEN / name).chmod(0o755)
    assert done.returncode == 2 and "Permission denied" in done.stderr
    assert snapshot("work") == before


def test_a_file_system_that_cannot_exchange_folders():
    assert run_with_faults(["renameat2:error=EINVAL:when=1"], *REPLACE).returncode == 0
    assert snapshot(GOLDEN) == snapshot("clean")
    assert os.listdir("work") == ["golden"]


def fail_after_tidying():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))

    tool(*REPLACE, status=2, preexec_fn=limit)


@pytest.mark.parametrize("effect", [KILL, FAIL])
@pytest.mark.parametrize("holds_more", [False, True])
def test_a_fault_at_any_moment_leaves_one_golden_or_the_other(effect, holds_more):
    if holds_more:
        add_file("a.txt")

    def state(folder=GOLDEN):
        """An emptied folder stays if removing it is what fails."""
        entries = snapshot(folder).items()
        return {name: data for name, data in entries if data is not None or effect == KILL}

    old = state()
    new = state("clean") | ({"a.txt": b"mine"} if holds_more else {})
    shutil.copytree("work", "saved")

    def prepare():
        shutil.rmtree("work")
        shutil.copytree("saved", "work")

    endings = []
    for status in fault_at_each_change(effect, prepare, *REPLACE):
        if effect == FAIL:
            assert status in (0, 2)
        if status == 2 or not holds_more:
            assert visible(state()) in ([old] if status == 2 else [old, new])
        fail_after_tidying()
        assert state() in ([new] if status == 0 else [old, new])
        assert not list(GOLDEN.glob(".*"))
        assert os.listdir("work") == ["golden"]
        endings.append(state())
    assert old in endings and new in endings


def test_the_draft_of_a_running_command_is_left_alone():
    nodes = [make_node("Tanh", [f"x{i}"], [f"x{i + 1}"]) for i in range(100)]
    onnx.save(make_model(nodes, {"x0": np.zeros(64, "f")}, ["x100"]), "long.onnx")
    line = [BIN / "mir", "golden", "long.onnx", "-o", GOLDEN, "--per-node"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as first:
        while first.poll() is None and not list(GOLDEN.glob(".*/new")):
            time.sleep(0.001)
        first.send_signal(signal.SIGSTOP)
        try:
            tool(*REPLACE, timeout=60)
            assert visible(snapshot(GOLDEN)) == snapshot("clean")
        finally:
            first.send_signal(signal.SIGCONT)
    assert first.returncode == 0
    assert "101 passed" in tool("mir", "test", GOLDEN).stdout
    assert not list(Path("work").rglob(".*"))
