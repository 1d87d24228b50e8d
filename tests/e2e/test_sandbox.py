"""A dry run's command believes that it wrote, and changes no file."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from rig import BUILD, ROOT

pytestmark = pytest.mark.sanitized

NOBODY = 65534
NO_PTRACE, NO_LANDLOCK = "-P", "-L"
SHUFFLER = (ROOT / "tests" / "programs" / "file_shuffler.py").read_text()


def state_of(folder):
    """Everything about the files but when they were last read."""
    return {
        path.relative_to(folder): (
            (status := path.lstat()).st_mode,
            status.st_ino,
            status.st_mtime_ns,
            status.st_ctime_ns,
            path.is_file() and path.read_bytes(),
        )
        for path in [folder, *folder.rglob("*")]
    }


class Box:
    """A project, a home and a temporary folder, all of which belong to one user."""

    def __init__(self, top, user):
        self.top, self.user = top, user
        self.work, self.home, self.temporary = top / "my, pro:ject", top / "home", top / "tmp"
        for folder in self.work, self.home, self.temporary:
            folder.mkdir()
        self.python = sys.executable if user is None else "/usr/bin/python3"
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "ASAN_OPTIONS": "detect_leaks=0",  # That takes ptrace, which some tests withhold.
        }

    def put(self, files):
        for name, text in files.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_text(text)

    def start(self, command, *options, **streams):
        user = [] if self.user is None else ["-u", str(self.user)]
        return subprocess.Popen(
            [BUILD / "sandboxed", *user, *options, "--", *command],
            cwd=self.work,
            env=self.environment,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )

    def hand_over(self):
        for path in [self.top, *self.top.rglob("*")] if self.user else []:
            os.lchown(path, self.user, self.user)

    @contextlib.contextmanager
    def unchanged(self):
        self.hand_over()
        before = state_of(self.work), state_of(self.home)
        yield
        assert (state_of(self.work), state_of(self.home)) == before
        assert not list(self.temporary.iterdir())

    def run(self, command, *options, status=0, **streams):
        with self.start(command, *options, **streams) as process:
            output, errors = process.communicate(timeout=60)
        assert process.returncode == status, errors
        return errors if status else output

    def shell(self, script, *options, **how):
        return self.run(["sh", "-ec", script], *options, **how)

    def script(self, source, *arguments, options=()):
        return self.run([self.python, "-c", source, *map(str, arguments)], *options)


@pytest.fixture(params=[None, NOBODY], ids=["this user", "another"])
def box(request):
    if request.param and not (os.geteuid() == 0 and Path("/usr/bin/python3").exists()):
        pytest.skip("it takes root, and a Python that anyone can run")
    with tempfile.TemporaryDirectory() as top:
        yield Box(Path(top).resolve(), request.param)


@pytest.fixture
def landlock(box):
    with box.start(["true"], NO_PTRACE) as process:
        if "Landlock" in process.communicate()[1]:
            pytest.skip("this kernel has no Landlock")


TRAINING = """
    echo garbage > best.pt; cat best.pt
    echo more >> logs/train.log; cat logs/train.log
    rm -r checkpoint-1; mv checkpoint-2 last; cat last/deep/model.bin
    mkdir -p new/deep ~/.cache/x; cd new/deep; echo 1 > ../f; /bin/pwd; cd ../..
    chmod 400 keep; touch -d 2001-01-01 keep; stat -c %a keep
    printf '#!/bin/sh\\necho ran' > tool; chmod +x tool; ./tool
    echo garbage > outside; cat ~/linked
    chmod 500 new/deep new; ls; id -u
"""


@pytest.mark.parametrize("lacking", [[], [NO_LANDLOCK]])
def test_command_believes_that_it_wrote(box, lacking):
    box.put({"best.pt": "good", "keep": "", "logs/train.log": "old\n", "../home/linked": "good"})
    box.put({f"checkpoint-{n}/deep/model.bin": f"model {n}\n" for n in (1, 2)})
    (box.work / "outside").symlink_to(box.home / "linked")
    with box.unchanged():
        output = box.shell(TRAINING, *lacking, "-n", "2")
    assert output.splitlines() == 2 * [
        *["garbage", "old", "more", "model 2", f"{box.work}/new/deep", "400", "ran", "garbage"],
        *["best.pt", "keep", "last", "logs", "new", "outside", "tool"],
        str(box.user or os.getuid()),
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ALLOCRIG_SANDBOX_SEEDS", "6"))))
def test_random_calls_end_as_on_real_files(box, seed):
    # Deep enough that no path leads out of the test's own folder.
    box.work /= "1/2"
    box.put({"a/a/a": "1", "a/b": "22", "b/a/b": "333", "b/b/a": "4444", "c, d:e": "55555"})
    (box.work / "a/c, d:e").symlink_to("../b")
    with box.unchanged():
        believed = box.script(SHUFFLER, seed, 300, options=[NO_LANDLOCK])
    assert believed == box.script(SHUFFLER, seed, 300, options=["-a"])


def test_open_files_cannot_be_changed_through_their_descriptors(box):
    box.put({"best.pt": "good"})
    source = """if True:
        import os
        file = os.open("best.pt", os.O_RDONLY)
        os.fchmod(file, 0o400)
        os.utime(file, (1, 1))
        print("garbage", file=open(f"/dev/fd/{file}", "w"), flush=True)
        print(open("best.pt").read(), end="")
    """
    with box.unchanged():
        assert box.script(source, options=[NO_LANDLOCK]) == "garbage\n"


def test_a_sparse_file_is_copied_without_its_holes(box):
    with (box.work / "data.mdb").open("wb") as file:
        file.write(b"first")
        file.seek(1 << 23)
        file.write(b"second")
        file.truncate(1 << 24)
    source = """if True:
        import os
        with open("data.mdb", "r+b") as file:
            status = os.fstat(file.fileno())
            print(status.st_size, status.st_blocks < 1024, file.read().replace(b"\\0", b""))
            print(os.pread(file.fileno(), 6, 1 << 23))
    """
    with box.unchanged():
        assert box.script(source) == f"{1 << 24} True b'firstsecond'\nb'second'\n"


def test_deep_trees_can_be_removed(box):
    box.put({f"runs/{a}/1/2/{b}/4/5/6/7/file": "" for a in "ab" for b in "cd"})
    with box.unchanged():
        assert box.shell("rm -r runs; ls") == ""
        assert box.shell("touch runs/a/1/new; find runs -delete; ls") == ""


def test_gpus_are_hidden(box):
    private = ["unshare", "--mount", "--map-root-user"]
    if box.user or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("it takes a /dev of the test's own")
    script = 'mount -t tmpfs none /dev; touch /dev/nvidia0 /dev/other; "$@"'
    look = ["sh", "-c", "test -e /dev/other && ! test -e /dev/nvidia0"]
    subprocess.run([*private, "sh", "-ec", script, "-", BUILD / "sandboxed", *look], check=True)


def test_permissions_still_hold(box):
    if (box.user or os.getuid()) == 0:
        pytest.skip("root may write anywhere")
    box.put({"locked/open/file": "", "locked/file": "", "read-only": ""})
    (box.work / "locked").chmod(0o555)
    (box.work / "read-only").chmod(0o444)
    script = """
        echo 1 > locked/open/file
        for try in 'touch locked/new' 'rm locked/file' 'test -w locked' 'tee read-only'
        do $try < /dev/null || echo refused; done
        chmod u+w locked read-only; touch locked/new; echo 1 > read-only
    """
    with box.unchanged():
        assert box.shell(script) == 4 * "refused\n"


def test_only_writable_folders_change(box):
    box.put({"out/old": "", "best.pt": "good"})
    (box.work / "out/link").symlink_to("../best.pt")
    box.hand_over()
    box.shell("rm out/old; mv best.pt out/moved; echo 1 > out/new; echo 2 > out/link", "-w", "out")
    assert sorted(os.listdir(box.work / "out")) == ["link", "moved", "new"]
    assert (box.work / "out/moved").read_text() == (box.work / "best.pt").read_text() == "good"
    assert "none: cannot let the command write there" in box.shell("", "-w", "none", status=2)


def test_redirected_output_is_written(box):
    with (box.work / "log").open("w") as log:
        box.hand_over()
        box.shell("echo 1; echo 2 >> /dev/stdout; echo 3 > /dev/null", stdout=log)
    assert (box.work / "log").read_text() == "1\n2\n"
    assert box.shell("echo 1; echo 2 >&2", "-s") == "2\n"


def test_processes_can_talk_to_each_other(box):
    source = """if True:
        import multiprocessing, os, socket, sys, tempfile
        from multiprocessing import connection, shared_memory
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
        memory = shared_memory.SharedMemory(sys.argv[1], create=True, size=9)
        memory.buf[0] = 7
        same = shared_memory.SharedMemory(sys.argv[1])
        print(same.buf[0])
        os.mkdir(folder := tempfile.gettempdir().ljust(100, "x"))
        with connection.Listener(folder + "/socket") as listener:
            connection.Client(listener.address).send("unix")
            print(listener.accept().recv())
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).send(b"tcp")
        print(server.accept()[0].recv(3).decode())
        with tempfile.TemporaryFile(dir=".") as file:
            print(file.write(b"12"), os.isatty(os.openpty()[1]), flush=True)
        os._exit(0)
    """
    with box.unchanged():
        assert box.script(source, box.top.name) == "[1, 2]\n7\nunix\ntcp\n2 True\n"
    assert not Path("/dev/shm", box.top.name).exists()


@pytest.mark.parametrize("options", [[], ["-a"]])
def test_no_process_is_left(box, options):
    box.hand_over()
    output = box.shell(
        "echo $(setsid sh -c 'sleep 600 >&- & echo $! $$; exec >&-; wait' &)", *options
    )
    assert len(output.split()) == 2
    assert not any(Path("/proc", process).exists() for process in output.split())


def test_status_and_errors_come_back(box):
    box.hand_over()
    box.shell("exit 7", status=7)
    box.shell("kill -SEGV $$", status=128 + signal.SIGSEGV)
    assert "no-such: cannot run it: No such file" in box.run(["no-such"], status=2)


WAITING = "trap 'echo caught; exit 9' INT TERM; echo x > best.pt; echo ready; sleep 600 & wait"


def test_signal_reaches_the_command_and_ends_the_runs(box):
    with box.unchanged(), box.start(["sh", "-c", WAITING], "-n", "3") as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("caught\n", 9)


def test_signals_are_not_blocked_in_later_runs(box):
    box.hand_over()
    assert box.run(["grep", "-c", "SigBlk:.0*$", "/proc/self/status"], "-n", "2") == "1\n1\n"


def test_ctrl_c_reaches_the_command(box):
    keyboard, terminal = pty.openpty()
    own_terminal = {
        "start_new_session": True,
        "preexec_fn": lambda: os.open(os.ttyname(terminal), os.O_RDWR),
    }
    with box.unchanged(), box.start(["sh", "-c", WAITING], **own_terminal) as process:
        assert process.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert (process.stdout.read(), process.wait()) == ("caught\n", 9)
    os.close(keyboard)
    os.close(terminal)


def test_stopped_command_goes_on(box):
    script = """
        sleep 600 & kill -STOP $!
        until grep -qi '^State:.t' /proc/$!/status; do :; done
        kill -CONT $!
        until grep -q '^State:.S' /proc/$!/status; do :; done
    """
    with box.unchanged():
        box.shell(script)


def test_garbage_goes_even_after_sigkill(box):
    with box.unchanged(), box.start(["sh", "-c", WAITING], start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)  # The supervisor holds the pipes until it is done.


def test_garbage_stays_out_of_memory(box):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        os.chmod(memory, 0o777)
        box.environment["TMPDIR"] = memory
        with box.unchanged():
            assert box.shell("echo 1 > best.pt; stat -f -c %T best.pt") != "tmpfs\n"


def test_landlock_alone_refuses_writes(box, landlock):
    box.put({"best.pt": "good"})
    script = """
        for try in 'tee best.pt' 'truncate -s0 best.pt' 'rm best.pt' 'mv best.pt x' 'mkdir x'
        do $try < /dev/null || echo refused; done
        echo 1 > "$(mktemp)"
    """
    with box.unchanged():
        assert box.shell(script, NO_PTRACE) == 5 * "refused\n"


def test_refusal_where_nothing_protects(box):
    with box.unchanged():
        message = box.shell("touch ran", NO_PTRACE, NO_LANDLOCK, status=3)
    assert "ptrace (Operation not permitted)" in message
    assert "--allow-writes" in message
    box.shell("touch ran", NO_PTRACE, NO_LANDLOCK, "-a")
    assert (box.work / "ran").exists()


def test_only_new_finished_downloads_are_kept(box):
    hub, old, new = ".cache/huggingface/hub/models--a--b", "0" * 40, "1" * 40
    whole, cut, rewritten = "a" * 64, "b" * 64, "c" * 64
    partial = "d" * 32 + ".partial"
    box.put({f"../home/{hub}/refs/main": old, "../home/.cache/torch/hub/checkpoints/old.pth": "1"})
    box.put({"../home/site-packages/a/b.py": "", "local.py": ""})
    box.hand_over()
    before = {name: state for name, state in state_of(box.home).items() if state[-1] is not False}
    box.shell(f"""
        fetch() {{ mkdir -p "$(dirname "$1")"; echo data > "$1.$2"; mv "$1.$2" "$1"; }}
        PYTHONPATH=~/site-packages {box.python} -c 'import a.b, local'
        fetch output/models--a--b/blobs/{whole} incomplete
        cd ~/.cache/torch/hub/checkpoints
        fetch new.pth {partial}; fetch old.pth {partial}; fetch best.pt tmp; touch x.{partial}
        cd ~/{hub}; mkdir -p snapshots/{new}/sub
        fetch blobs/{whole} incomplete; fetch blobs/{rewritten} incomplete
        touch blobs/{cut}.incomplete snapshots/{new}/saved.bin
        ln -s ../../../blobs/{whole} snapshots/{new}/sub/whole
        ln -s ../../blobs/{rewritten} snapshots/{new}/rewritten
        echo garbage > snapshots/{new}/rewritten
        printf {new} | tee refs/main refs/v2
    """)
    after = {name: state for name, state in state_of(box.home).items() if state[-1] is not False}
    assert before.items() <= after.items()
    added = sorted(str(name) for name in after.keys() - before.keys())
    assert added.pop().startswith("site-packages/a/__pycache__/b.")
    assert added == [
        f"{hub}/blobs/{whole}",
        f"{hub}/refs/v2",
        f"{hub}/snapshots/{new}/sub/whole",
        ".cache/torch/hub/checkpoints/new.pth",
    ]
    assert os.listdir(box.home / hub / "snapshots" / new) == ["sub"]
    assert os.listdir(box.work) == ["local.py"]


def test_trackers_are_off(box):
    box.hand_over()
    box.environment |= {
        "WANDB_MODE": "online",
        "MLFLOW_TRACKING_URI": "https://tracking.invalid",
        "MLFLOW_RUN_ID": "1",
        "TRACKIO_SPACE_ID": "a/b",
    }
    script = "echo $WANDB_MODE $MLFLOW_TRACKING_URI $MLFLOW_RUN_ID $TRACKIO_SPACE_ID"
    assert box.shell(script) == "disabled mlruns\n"
