"""Installed copies, away from the checkout: the command, its files, its manual and completions."""

import json
import subprocess

import pytest
from rig import BUILD, PROGRAM, allocrig


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def installed_by_cmake(folder):
    output("cmake", "--install", BUILD, "--prefix", folder / "with space")
    return folder / "with space"


def installed_from_a_deb(folder):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=BUILD)
    (package,) = folder.glob("allocrig_*.deb")
    assert "libglib2.0" in output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root" / "usr"


@pytest.mark.parametrize("install", [installed_by_cmake, installed_from_a_deb])
def test_an_installed_copy_finds_its_files(install, tmp_path):
    prefix = install(tmp_path)
    assert not [path for path in prefix.rglob("*") if path.is_symlink()]
    # Off the loader's path, so that it never passes for a real driver.
    assert {path.parents[1] for path in prefix.rglob("libcuda*")} == {prefix / "lib" / "allocrig"}
    command = prefix / "bin" / "allocrig"
    (row,) = json.loads(output(command, "run", "scoped_temp", "-a", "torch", "--json", "-"))[
        "results"
    ]
    assert row["peak_reserved_bytes"] == 20971520
    output(command, "report", "inline-cuda", "-o", "page.html", cwd=tmp_path)
    output(command, "record", "-o", "ls.rig", "--", "ls", cwd=tmp_path)
    assert "allocations" in output(command, "info", "ls.rig", cwd=tmp_path)
    assert (prefix / "share" / "man" / "man1" / "allocrig.1").exists()


def test_the_man_page_has_every_option_of_help():
    roff = allocrig("manual", "man").stdout
    done = subprocess.run(
        ["groff", "-man", "-Tascii", "-ww", "-P-cbou"],
        input=roff,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr == ""
    for line in allocrig("run", "--help").stdout.splitlines():
        for word in line.split()[:2]:
            if word.startswith("--") and word != "--help":
                assert word.split("=")[0] in done.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tu", "tune"),
        ("run x --gpu-", "--gpu-memory"),
        ("run -a tor", "torch"),
        ("run -t m", "metal"),
        ("run x", ""),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""source <({PROGRAM} manual bash)
        COMP_WORDS=(allocrig {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _allocrig allocrig "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}" """
    assert output("bash", "-c", script).strip() == offered


def test_zsh_gets_the_options_of_the_command():
    script = allocrig("manual", "zsh").stdout
    driver = '_arguments() { print -rl -- "$@" }; words=(allocrig tune -); CURRENT=3;'
    driver += 'eval "f() { $1 }"; f'
    specs = output("zsh", "-c", driver, "zsh", script).splitlines()
    assert any(spec.startswith("--torch[") for spec in specs)
    assert not any(spec.startswith("--export[") for spec in specs)
