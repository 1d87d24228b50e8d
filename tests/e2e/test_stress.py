"""`stress` and `run --check`: every planted bug is caught and shrunk, and sound allocators pass."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from devices import virtual_gpu
from rig import BUILD, MIB, PROGRAM, ROOT, allocrig, read_csv, refusal, row, rows, snapshot

PLANTED = BUILD / "planted"
# Enough to reach the first fault sweep of every load.
SHORT = ["--events", 30_000]
SANITIZED = pytest.mark.sanitized


def plugin(name):
    return PLANTED / f"{name}.so"


def replay(command, folder, status, **options):
    program, *arguments = shlex.split(command)
    assert program == "allocrig"
    return allocrig(*arguments, status=status, cwd=folder, **options)


def finding(name, folder, *arguments, **options):
    result = row("stress", "-a", plugin(name), *arguments, status=1, cwd=folder, **options)
    assert not result["passed"]
    return result["finding"]


@pytest.mark.parametrize(
    ("name", "kind", "events"),
    [
        pytest.param("regions_split_off_by_one", "overlap", 2, marks=SANITIZED),
        ("regions_lost_merge", "leak", 2),
        ("regions_lost_merge_unpromised", "no-recovery", 4),
        ("regions_merge_across_regions", "leak", 2),
        ("regions_misaligned", "misaligned", 2),
        ("regions_zero_refused", "bad-status", 1),
        ("regions_size_in_32_bits", "too-small", 1),
        pytest.param("regions_early_reuse", "early-reuse", 3, marks=SANITIZED),
        ("regions_shared_between_streams", "early-reuse", 3),
        ("regions_lost_fence", "leak", 2),
        ("regions_stale_figure", "wrong-figures", 1),
        ("regions_limit_ignored", "over-limit", 1),
        ("regions_crash", "crash", 1),
        ("regions_exit", "crash", 1),
        pytest.param("pages_leak_on_failure", "leak", 1, marks=SANITIZED),
        ("pages_early_unmap", "early-unmap", 1),
        ("pages_spare_given_twice", "overlap", 4),
        ("pages_destroyed_while_mapped", "misuse", 2),
        ("pages_false_walk", "wrong-figures", 1),
    ],
)
def test_planted_bug_is_caught_shrunk_and_replayed(name, kind, events, tmp_path):
    found = finding(name, tmp_path)
    assert (found["kind"], found["repeats"]) == (kind, True)
    assert len(read_csv(tmp_path / found["file"])) == found["events"] <= events
    assert found["message"] in replay(found["command"], tmp_path, 1).stderr
    sound = found["command"].replace(name, name.split("_")[0] + "_none")
    replay(sound, tmp_path, 0)


@pytest.mark.parametrize("name", ["regions_hang", "regions_deadlock"])
def test_hang_is_a_finding(name, tmp_path):
    found = finding(name, tmp_path, "--timeout", 0.5)
    assert (found["kind"], found["events"]) == ("hang", 1)
    assert "hang in" in replay(found["command"], tmp_path, 1).stderr


def test_race_needs_threads(tmp_path):
    assert finding("regions_race", tmp_path, "--timeout", 0.5, "--seconds", 60)["load"] == "threads"
    assert row("stress", "-a", plugin("regions_race"), "--threads", 1, *SHORT)["passed"]


def test_write_into_a_live_block_is_caught(tmp_path):
    found = finding("regions_header_in_block", tmp_path, "-t", "cpu")
    assert found["kind"] == "corrupted"
    assert found["events"] <= 3
    replay(found["command"], tmp_path, 1)


def test_bug_on_the_failure_path_needs_its_fault(tmp_path):
    found = finding("pages_leak_on_failure", tmp_path)
    assert found["fault"] == {"call": 3, "lasting": False}
    replay(found["command"].replace("--fail-call 3", "--fail-call 2"), tmp_path, 0)
    assert row("stress", "-a", plugin("pages_leak_on_failure"), "--no-faults", *SHORT)["passed"]


def test_bug_is_caught_on_cuda(tmp_path):
    found = finding("regions_split_off_by_one", tmp_path, "-t", "cuda", **virtual_gpu())
    assert found["kind"] == "overlap"
    replay(found["command"], tmp_path, 1, **virtual_gpu())


def test_run_goes_on_after_a_crash(tmp_path):
    results = rows(
        "stress", "-a", plugin("regions_crash"), "-a", "torch", *SHORT, status=1, cwd=tmp_path
    )
    assert [result["passed"] for result in results] == [False, True]


def test_report_shows_the_steps_and_a_command_that_a_shell_can_run(tmp_path):
    odd = tmp_path / "it's $here"
    odd.mkdir()
    copy = shutil.copy(plugin("regions_early_reuse"), odd)
    text = allocrig("stress", "-a", copy, "-o", odd, status=1).stdout
    assert re.search(r"0  allocate A, 1 byte.*\n +1  late free of A.*\n +2  allocate B", text)
    assert "early-reuse in `allocate` at event 2" in replay(text.splitlines()[-1], odd, 1).stderr


@SANITIZED
def test_every_built_in_passes_on_sim(tmp_path):
    variants = ["torch,expandable_segments:True", "torch,max_split_size_mb:24", "null"]
    more = [word for variant in variants for word in ("-a", variant)]
    results = rows("stress", "-a", "all", *more, *SHORT, cwd=tmp_path)
    assert len(results) > 10
    for result in results[:-1]:
        assert result["events"] == 30_000
        assert result["fault_runs"] > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["cpu", "metal", "cuda"])
def test_every_built_in_passes_on_other_targets(target, tmp_path):
    results = rows("stress", "-t", target, "--events", 1500, cwd=tmp_path, **virtual_gpu())
    assert len(results) >= 10


def test_sound_plugins_pass_every_load():
    regions, pages = rows(
        "stress", "-a", plugin("regions_none"), "-a", plugin("pages_none"), *SHORT
    )
    assert regions["threaded_events"] > 0 == pages["threaded_events"]
    assert min(regions["refused_requests"], pages["refused_requests"]) > 0


def test_seed_decides_everything():
    def counts(seed):
        return row("stress", "-a", "torch", "--seed", seed, *SHORT) | {"seconds": 0}

    assert counts(5) == counts(5) != counts(6)


def test_seconds_end_the_run():
    assert row("stress", "-a", "null", "--seconds", 0.05)["events"] > 0


@SANITIZED
def test_own_traces_are_mutated(tmp_path):
    trace = tmp_path / "own.csv"
    trace.write_text("op,id,bytes\nalloc,0,0\nalloc,1,4611686018427387904\nfree,1,\n")
    assert row("stress", trace, "-a", "tlsf", *SHORT)["passed"]


@SANITIZED
def test_worst_case_replays_to_the_same_waste(tmp_path):
    search = ["stress", "-a", "torch", "--maximize", "waste", "--events", 30_000]
    worst = row(*search, cwd=tmp_path)["worst"]
    replayed = row(*shlex.split(worst["command"])[1:], cwd=tmp_path)
    assert worst["events"] <= 64
    assert replayed["peak_live_bytes"] >= 256 * MIB
    assert replayed["peak_reserved_bytes"] == worst["peak_reserved_bytes"]
    assert replayed["fragmentation"]["waste"] == worst["waste"] > 0.5


def test_search_reports_a_bug_that_it_meets(tmp_path):
    found = finding("regions_split_off_by_one", tmp_path, "--maximize", "waste")
    assert found["load"] == "search"
    replay(found["command"], tmp_path, 1)


@SANITIZED
@pytest.mark.parametrize(
    "program", ["side_stream_prefetch", "cuda_graphs", "frame_held.outofmemory"]
)
def test_check_leaves_the_results_of_run_alone(program):
    def results(*arguments):
        return [r | {"throughput": 0} for r in rows("run", snapshot(program), *arguments)]

    assert results("--check") == results()


def test_check_names_the_line_of_the_program():
    broken = plugin("regions_early_reuse")
    done = allocrig("run", "--check", snapshot("side_stream_prefetch"), "-a", broken, status=1)
    assert re.search(r"early-reuse in `allocate` at event \d+.*\n.*\.py:\d+", done.stderr)


def test_interrupt_leaves_no_child(tmp_path):
    command = [PROGRAM, "stress", "-a", "null", "--seconds", "600"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while not children.read_text():
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        # The pipe closes only when the child has gone too.
        assert process.communicate(timeout=60)[0] == b""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stress --events 0", "--events must be at least 1"),
        ("stress --seconds nan", "not a number of seconds"),
        ("stress --threads 0", "--threads must be from 1"),
        ("stress --maximize time", "only waste"),
        ("stress -o nowhere", "not a folder"),
        ("stress -a torch --maximize waste --limit 1MiB", "at least 256 MiB"),
        ("run frame-held --fail-call 1", "need --check"),
        ("run frame-held --check --fail-call 0", "such as 3 or 3+"),
    ],
)
def test_bad_usage(arguments, message, tmp_path):
    assert message in refusal(*arguments.split(), cwd=tmp_path)


def test_guide_works_as_written(tmp_path):
    guide = (ROOT / "docs" / "stress.md").read_text().split("\n## ")[1]
    for folder in ("allocators", "harness"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    paths = {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    blocks = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    broken, mended = (
        subprocess.run(
            ["bash", "-ec", block],
            cwd=tmp_path,
            env=os.environ | paths,
            capture_output=True,
            text=True,
            check=False,
        )
        for block in blocks
    )
    (shown,) = re.findall(r"```text\n(.*?)```", guide, re.DOTALL)
    assert broken.returncode == 1
    assert shown in broken.stdout
    assert mended.returncode == 0, mended.stdout + mended.stderr
