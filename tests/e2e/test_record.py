"""`allocrig record`, on programs whose every call is known and on real ones."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from rig import BUILD, PROGRAM, RECORDINGS, ROOT, allocrig, read_csv, refusal, row, rows

KNOWN = BUILD / "recorded_program"
PAGE = resource.getpagesize()


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    """Every test also checks that no log is left behind."""
    folder = tmp_path / "logs"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


def record(*command, output="out.rig", **options):
    return allocrig("record", "-o", output, "--", *command, **options)


def events(tmp_path, *command, **options):
    record(*command, output="out.csv", **options)
    return read_csv(tmp_path / "out.csv")


def sizes(entries, op):
    return Counter(int(each["bytes"]) for each in entries if each["op"] == op)


def allocations(trace="out.rig"):
    return [each["allocations"] for each in rows("info", trace)]


@pytest.mark.sanitized
def test_every_call_of_the_family_is_logged(tmp_path):
    def block(size, alignment=0):
        return [("alloc", size, alignment), ("free", size, 0)]

    logged = [
        (each["op"], int(each["bytes"]), int(each["alignment"]))
        for each in events(tmp_path, KNOWN, "every-call")
        if each["op"] != "set"
    ]
    assert logged == [
        *block(1001),
        ("alloc", 200003, 0),
        ("failed", 1 << 47, 0),
        ("free", 200003, 0),
        *block(7007),
        *block(3003),
        *block(1003, 64),
        *block(1280, 256),
        *block(1005, 128),
        *block(1006, PAGE),
        *block(PAGE, PAGE),
        ("alloc", 1008, 0),
    ]


@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2"])
def test_blocks_that_pass_between_threads_pair_up(tmp_path, preload):
    # With no per-thread cache, an address that one thread frees goes straight to another.
    tunables = "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"
    command = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {preload}" exec "$0" threads 8000', KNOWN]
    entries = events(tmp_path, *command, env=os.environ | {"GLIBC_TUNABLES": tunables})
    entries = [each for each in entries if each["device"] == "0"]
    for size in (701, 2103):
        assert sizes(entries, "alloc")[size] == sizes(entries, "free")[size] == 32000
    assert len({each["thread"] for each in entries if each["bytes"] == "2103"}) == 4
    assert "unmatched_frees" not in {each["id"] for each in entries}


@pytest.mark.sanitized
def test_each_program_of_each_process_is_a_device(tmp_path):
    entries = events(tmp_path, KNOWN, "family")
    assert allocations("out.csv") == [401, 300, 200, 100]
    inherited = [(e["device"], e["value"]) for e in entries if e["id"] == "unmatched_frees"]
    assert inherited == [("1", "1")]


def test_forking_while_threads_allocate():
    record(KNOWN, "forks", 20000)
    assert allocations()[1:] == [10] * 20


def test_a_long_log_is_whole_and_the_same_every_time(tmp_path):
    for name in ("a.rig", "b.rig"):
        record(KNOWN, "churn", 600000, output=name)
    assert allocations("a.rig") == [600000]
    assert (tmp_path / "a.rig").read_bytes() == (tmp_path / "b.rig").read_bytes()


def test_streams_and_status_are_the_programs():
    done = record("sh", "-c", "cat; exit 7", input="hello", status=7)
    assert done.stdout == "hello"
    assert re.search(r"wrote out.rig\n.*peak live\n.* cat ", done.stderr, re.S)
    assert allocrig("record", "-qo", "out.rig", "--", KNOWN, "churn").stderr == ""
    assert allocations() == [0]


@pytest.mark.sanitized
def test_a_program_killed_in_mid_call_leaves_a_trace():
    record(KNOWN, "killed", 30000, status=128 + signal.SIGALRM)
    assert row("run", "out.rig", "-a", "direct")["oom"] is None


@pytest.mark.parametrize(
    ("whom", "number"),
    [("program", signal.SIGKILL), ("recorder", signal.SIGTERM), ("group", signal.SIGINT)],
)
def test_a_signal_ends_the_program_and_loses_nothing(whom, number):
    command = [PROGRAM, "record", "-o", "out.rig", "--", "sh", "-c", 'echo $$; exec "$0" wait 5000']
    with subprocess.Popen(
        [*command, KNOWN],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as recorder:
        program = int(recorder.stdout.readline())
        assert recorder.stdout.readline() == b"ready\n"
        os.kill(
            {"program": program, "recorder": recorder.pid, "group": -recorder.pid}[whom], number
        )
        assert recorder.wait(60) == 128 + number
    assert allocations()[0] == 5000
    with pytest.raises(ProcessLookupError):
        os.kill(program, 0)


def test_a_log_that_cannot_grow_ends_early_and_spares_the_program():
    done = record("sh", "-c", 'ulimit -f 256; exec "$0" churn 100000', KNOWN, status=3)
    assert "(device 0) ends early: its log could not grow: File too large" in done.stderr
    assert allocations()[0] == (256 * 512 - 64) // 32


def test_an_installation_with_a_space_in_its_path(tmp_path):
    prefix = tmp_path / "my tools"
    (prefix / "lib" / "allocrig").mkdir(parents=True)
    shutil.copy(BUILD / "lib" / "allocrig" / "liballocrig_record.so", prefix / "lib" / "allocrig")
    program = shutil.copy(PROGRAM, prefix)
    subprocess.run([program, "record", "-o", "out.rig", "--", KNOWN, "churn", "9"], check=True)
    assert allocations() == [9]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "touch", "ran"], "give -o once"),
        (["-o", "out.rig", "touch", "-o", "ran"], "put -- before the command"),
        (["-o", "no/out.rig", "--", "touch", "ran"], "no/out.rig: cannot write it"),
        (["-o", "out.xyz", "--", "touch", "ran"], "which format"),
        (["-o", "out.rig", "--", "./missing"], "./missing: cannot run it: No such file"),
        (["-o", "out.rig", "--", "/sbin/ldconfig", "--version"], "never loaded the recorder"),
    ],
)
def test_refusals_leave_nothing(tmp_path, logs, arguments, message):
    assert message in refusal("record", *arguments)
    assert list(tmp_path.iterdir()) == [logs]


def test_a_compiler_gives_the_same_output(tmp_path):
    command = ["cc", "-D_GNU_SOURCE", "-S", "-o", "-", ROOT / "tests/programs/recorded_program.c"]
    done = record(*command)
    assert done.stdout == subprocess.check_output(command, text=True)
    assert allocations()[0] > 5000


def test_sqlite_agrees_with_its_own_statistics():
    script = (RECORDINGS / "programs" / "sqlite_orders.sql").read_text()
    done = record("sqlite3", input=script + ".stats on\nSELECT 1;\n")
    its_peak = int(re.search(r"Memory Used: +\d+ \(max (\d+)\)", done.stdout)[1])
    replayed = row("run", "out.rig", "-a", "direct")
    assert replayed["peak_live_bytes"] == pytest.approx(its_peak, rel=0.05)


def test_pytorch_tensors_of_changing_shape(tmp_path):
    loop = "import torch\nfor n in range(1001, 1021): torch.ones(n, 257).exp()"
    record(sys.executable, "-c", loop, output="out.csv")
    large = Counter(re.findall(r"\nalloc,\d+,(\d{7}),", (tmp_path / "out.csv").read_text()))
    assert all(large[str(n * 257 * 4)] == 2 for n in range(1001, 1021))


@pytest.mark.parametrize("name", ["gcc_compile", "sqlite_orders"])
def test_bundled_programs_replay_by_name(name):
    assert row("run", name, "-a", "tlsf")["allocations"] > 10000
