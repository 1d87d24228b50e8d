"""Does seeded random things to the files of the current folder, and prints what came of each."""

import errno
import os
import random
import shutil
import stat
import sys
from pathlib import Path

NAMES = ["a", "b", "c, d:e"]
dice = random.Random(int(sys.argv[1]))
top = os.getcwd()


def path():
    parts = dice.choices(NAMES, k=dice.choice([1, 1, 2, 2, 3]))
    return dice.choice(["", "", "./", top + "/"]) + "/".join(parts)


def write(mode):
    with open(path(), mode) as file:
        return file.write(str(dice.random())), file.tell()


def describe(name, look=os.lstat):
    status = look(name)
    return stat.filemode(status.st_mode), stat.S_ISREG(status.st_mode) and status.st_size


def from_inside():
    os.chdir(path())
    try:
        Path("b").touch()
        return os.getcwd().removeprefix(top), sorted(os.listdir(".")), sorted(os.listdir(".."))
    finally:
        os.chdir(top)


def by_descriptor():
    folder = os.open(path(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.rename("a", "b", src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        os.close(folder)


def set_time():
    name = path()
    os.utime(name, (5, 7))
    return os.stat(name).st_mtime


def tree(folder):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        yield entry.path, describe(entry.path)
        if entry.is_symlink():
            yield os.readlink(entry).removeprefix(top)
        elif entry.is_dir():
            yield from tree(entry.path)
        else:
            yield Path(entry).read_text()


ACTIONS = [
    lambda: write("w"),
    lambda: write("a"),
    lambda: write("x"),
    lambda: write("r+"),
    lambda: Path(path()).read_text(),
    lambda: os.truncate(path(), 3),
    lambda: os.mkdir(path()),
    lambda: os.mkdir(path() + "/"),
    lambda: os.rmdir(path()),
    lambda: os.unlink(path()),
    lambda: shutil.rmtree(path()),
    lambda: os.rename(path(), path()),
    lambda: os.rename(path(), path()),
    lambda: os.symlink(path(), path()),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.chmod(path(), dice.choice([0o700, 0o755])),
    lambda: bool(shutil.copy2(path(), path())),
    lambda: describe(path()),
    lambda: describe(path() + "/../" + dice.choice(NAMES), os.stat),
    lambda: sorted(os.listdir(path())),
    from_inside,
    by_descriptor,
    set_time,
]

for _ in range(int(sys.argv[2])):
    number = dice.randrange(len(ACTIONS))
    try:
        print(number, ACTIONS[number]())
    except OSError as error:
        print(number, errno.errorcode.get(error.errno))
print(*tree("."), sep="\n")
