"""Whatever a plugin does, every command ends, says what happened, and gives no false figure."""

import contextlib
import json
import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from devices import environment
from rig import BUILD, PROGRAM, allocrig, refusal, row, rows

AWKWARD = BUILD / "tests" / "awkward_plugin.so"
TRACE = "inline_cuda"
BRIEF = "--benchmark_repetitions=1 --benchmark_min_time=0.0001"
COMMANDS = {
    "run": f"run {TRACE} --json -",
    "export": f"run {TRACE} --export out.pickle --json -",
    "bench": f"bench {TRACE} {BRIEF} --json -",
    "diagnose": f"diagnose {TRACE} --json -",
    "report": f"report {TRACE} -o -",
    "verify": f"verify {TRACE} --json -",
    "stress": "stress --events 100 --no-faults inline-cuda --json -",
}


def use(command, way, folder, *options):
    words = [*COMMANDS[command].split(), "-a", AWKWARD, *options]
    return allocrig(*words, status=None, cwd=folder, **environment(AWKWARD=way))


def test_a_hang_anywhere_is_reported_by_every_command(tmp_path):
    places = ["in-load", "in-check", "in-create", "in-allocate", "in-destroy", "when-timed"]
    cases = [(name, place) for name in COMMANDS for place in places]
    # Stress has a planted hang of its own, and looks for a smaller case for as long as it takes.
    cases = [case for case in cases if case[0] != "stress" or case[1] in places[:2]]
    cases += [(name, "when-drawn") for name in ("export", "diagnose", "report")]
    with ThreadPoolExecutor(len(cases)) as pool:
        ends = pool.map(lambda c: use(c[0], f"hangs-{c[1]}", tmp_path, "--timeout", 1), cases)
    for (command, place), done in zip(cases, ends, strict=True):
        loading = place in places[:2]
        is_a_row = command in ("run", "bench", "verify") and not loading
        assert "hung: a call did not return within 1 s" in (
            json.loads(done.stdout)["results"][0]["crash"] if is_a_row else done.stderr
        ), (command, place)
        assert (done.returncode == 0) == (is_a_row and command != "verify"), (command, place)
    assert not list(tmp_path.iterdir())


def test_report_says_that_a_later_allocator_hung():
    words = ["report", TRACE, "-o", "-", "-a", "torch", "-a", AWKWARD, "--timeout", 1]
    assert "awkward hung" in allocrig(*words, **environment(AWKWARD="hangs-in-allocate")).stderr


def test_a_slow_plugin_has_not_hung(tmp_path):
    trace = tmp_path / "slow.csv"
    trace.write_text("op,id,bytes\n" + "alloc,0,512\nfree,0,512\n" * 7)
    commands = [["run"], ["bench", "--memory-only"]]
    options = [trace, "-a", AWKWARD, "--timeout", 1]
    with ThreadPoolExecutor() as pool:
        for result in pool.map(
            lambda c: row(*c, *options, **environment(AWKWARD="slow")), commands
        ):
            assert (result["crash"], result["fits"]) == (None, True)


@pytest.mark.sanitized
@pytest.mark.parametrize(("way", "words"), [("crashes", "SIGTRAP"), ("exits", "with status 0")])
def test_verify_fails_on_a_plugin_that_dies(way, words):
    options = {"status": 1, **environment(AWKWARD=way)}
    assert words in allocrig("verify", TRACE, "-a", AWKWARD, **options).stdout
    for result in rows("verify", TRACE, "cuda_graphs", "-a", AWKWARD, **options):
        assert words in result["crash"]
        assert result["wrong_addresses"] is None


@pytest.mark.parametrize("command", ["export", "diagnose", "report"])
def test_a_late_exit_is_no_success_and_leaves_no_draft(tmp_path, command):
    done = use(command, "exits-when-drawn", tmp_path)
    assert (done.returncode, done.stderr) == (2, "allocrig: awkward: it exited with status 0\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.sanitized
@pytest.mark.parametrize("command", COMMANDS)
def test_what_a_plugin_prints_goes_to_standard_error(tmp_path, command):
    done = use(command, "chatty", tmp_path)
    assert "hello as it loads" in done.stderr
    if command == "report":
        assert done.stdout.startswith("<!doctype")
        assert done.stdout.endswith("</html>\n")
    else:
        assert json.loads(done.stdout)["results"]


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_list_keeps_standard_output_to_itself(path):
    done = allocrig("list", AWKWARD, "--json", path, **environment(AWKWARD="chatty"))
    assert '"schema"' in done.stdout
    assert "hello" not in done.stdout


@pytest.mark.parametrize("way", ["minds-measured", "hangs-in-unload"])
@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"stress"}))
def test_a_hook_that_is_not_due_is_not_called(tmp_path, command, way):
    done = use(command, way, tmp_path)
    assert (done.returncode, done.stderr) == (int(command == "verify"), "")
    assert "was killed" not in done.stdout


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("way", "words"), [("grants-half", "for a request of"), ("reserves-half", "are live")]
)
@pytest.mark.parametrize("command", COMMANDS)
def test_less_memory_than_was_asked_for_is_an_error(tmp_path, command, way, words):
    done = use(command, way, tmp_path)
    assert done.returncode == (1 if command == "stress" else 2)
    assert command == "stress" or (words in done.stderr and not done.stdout)


def test_a_native_plugin_cannot_understate_what_it_holds(tmp_path):
    trace = tmp_path / "one.csv"
    trace.write_text("op,id,bytes\nalloc,0,1MiB\n")
    message = refusal(
        "run", trace, "-t", "cpu", "-a", AWKWARD, **environment(AWKWARD="understates")
    )
    assert "reserved 1 bytes while 1048576 are live" in message


def test_an_interrupted_command_leaves_no_draft(tmp_path):
    command = [PROGRAM, "run", TRACE, "-a", AWKWARD, "--export", "out.pickle"]
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, **environment(AWKWARD="hangs")}
    with subprocess.Popen(command, **options) as process:
        process.stderr.readline()
        assert list(tmp_path.iterdir())
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_slow_replay_of_a_short_trace_shows_progress(tmp_path):
    trace = tmp_path / "short.csv"
    trace.write_text("op,id,bytes\n" + ("alloc,0,512\nfree,0,512\n" + "step,,\n" * 20) * 6)
    ours, theirs = pty.openpty()
    command = [PROGRAM, "bench", "--memory-only", trace, "-a", AWKWARD]
    subprocess.run(command, stderr=theirs, check=True, **environment(AWKWARD="slow"))
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # The end of a terminal's output is an error.
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    assert b"replaying [#" in shown
    assert shown.endswith(b"\r\033[K")
