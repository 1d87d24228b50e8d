"""Plain CSV, RMM's log and MiniMalloc's problems, as tools write them and as people save them."""

import csv
import gzip
import itertools

import pytest
from rig import MIB, PUBLIC, RECORDINGS, allocrig, needs_public, read_csv, refusal, row, rows

pytestmark = pytest.mark.sanitized

PLAIN = "op,id,bytes\nalloc,a,1000\nalloc,b,4194304\nfree,a,\nalloc,a,50\nfree,b,4194304\n"
RMM_HEADER = "Thread,Time,Action,Pointer,Size,Stream\n"
RMM = RMM_HEADER + (
    "7,09:30:02.719897,allocate,0x7f00,1000,0\n"
    "8,09:30:02.719957,allocate,0x8f00,4194304,0x55d0\n"
    "7,09:30:02.720009,free,0x7f00,1000,0\n"
)
MINIMALLOC = "id,lower,upper,size\nlate,3,9,4194304\nearly,0,3,5000\nsmall,2,4,1000\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "trace.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


def each_cell(text, change):
    return each_line(text, lambda line: ",".join(map(change, line.split(","))))


def with_header(text, change):
    header, rest = text.split("\n", 1)
    return f"{change(header)}\n{rest}"


SPELLINGS = {
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "quotes": lambda text: each_cell(text, lambda cell: f'"{cell}"'),
    "spaces": lambda text: each_cell(text, lambda cell: f" {cell} "),
    "upper case": lambda text: with_header(text, str.upper),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "title": lambda text: 'The "big" run, size and all\n\n' + text,
    "comments": lambda text: text.replace("\n", "\n# a, b, c, d, e, f, g, h\n"),
    "other columns": lambda text: each_line(text, lambda line: f'x,{line},"y,z",'),
    "other order": lambda text: each_line(text, lambda line: ",".join(line.split(",")[::-1])),
    "grouped digits": lambda text: text.replace("4194304", '"4,194,304"'),
    "floats": lambda text: text.replace("4194304", "4194304.0"),
    "whole exponents": lambda text: text.replace("4194304", "4.194304E+06"),
    "units": lambda text: text.replace("4194304", "4 MiB"),
    "Excel": lambda text: "\ufeffsep=;\r\n" + text.replace(",", ";").replace("\n", ";;\r\n"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("text", [PLAIN, RMM, MINIMALLOC], ids=["plain", "rmm", "minimalloc"])
def test_every_spelling_gives_the_same(text, tmp_path):
    paths = [tmp_path / name for name in ("clean", *SPELLINGS)]
    for path, spell in zip(paths, (str, *SPELLINGS.values()), strict=True):
        data = spell(text)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    clean, *others = rows("info", *paths)
    assert clean["peak_requested_bytes"] == 4 * MIB + 1000
    assert others == [{**clean, "trace": name} for name in SPELLINGS]


FAULTS = [
    (PLAIN + "free,b,\n", "line 7: id 'b': a block is freed that is not live"),
    (PLAIN + "free,never,\n", "line 7: id 'never': a block is freed that is not live"),
    (PLAIN + "alloc,a,1\n", "line 7: id 'a': a block is allocated again"),
    ("title\r\n\r\n" + PLAIN.replace("\n", "\r\n") + "\r\nalloc,a,1", "line 10: id 'a'"),
    ('op,id,bytes,note\nalloc,1,5,"two\nlines"\nfree,2\n', "line 4: id '2'"),
    (PLAIN + "aloc,c,1\n", "line 7: unknown op 'aloc'; did you mean 'alloc'?"),
    (PLAIN + "alloc,c,\n", "line 7: the bytes cell is empty"),
    (PLAIN + "alloc,c,-5\n", "line 7: bytes '-5' is not a whole number"),
    (PLAIN + "alloc,c,1.5\n", "line 7: bytes '1.5' is not a whole number"),
    (PLAIN + "alloc,c,1.000\n", "line 7: bytes '1.000' could have decimals or a thousands"),
    (MINIMALLOC + 'x,0,"2,000",1\n', "line 5: upper '2,000' could have decimals"),
    (PLAIN + "alloc,c,1.07E+09\n", "line 7: bytes '1.07E+09' may have been rounded"),
    (PLAIN + "alloc,c,4,096\n", "line 7: the row has more cells than the header"),
    (PLAIN + f"alloc,c,{2**63}\n", "is too large"),
    (PLAIN + f"alloc,c,{2**64}\n", "is not a whole number"),
    (PLAIN + 'alloc,"c,1\nfree,a\n', "line 7: a quote is never closed"),
    (PLAIN + "alloc,c,1\0\n", "line 7: there is a NUL byte"),
    ("op,id,bytes,Bytes\nalloc,1,2,3\n", "line 1: two columns both give the bytes"),
    ("op,id,bytes,stack\nalloc,1,2,3\n", "line 2: stack '3' has no stack row"),
    ("op,id,bytes,alignment\nalloc,1,2,3\n", "line 2: alignment '3' is not a power of two"),
    ("op,id,bytes\n", "no rows below the header"),
    ("op,id,size\nalloc,1,2\n", "needs a header with the columns op, id and bytes"),
    (PLAIN.encode("utf-16"), "save it as UTF-8"),
    (RMM + "7,,free,0x7f00,1000,0\n", "line 5: pointer 0x7f00: a block is freed twice"),
    (RMM + "7,,allocate,0x8f00,1,0\n", "line 5: pointer 0x8f00: a block is allocated again"),
    (RMM + "7,,borrow,0x10,1,0\n", "line 5: action 'borrow' is not allocate"),
    (MINIMALLOC + "x,5,4,1\n", "line 5: upper '4' is before"),
    (MINIMALLOC + "Total,5,16,4200304\n", "line 5: id 'Total' is the sum of the rows above"),
    (MINIMALLOC + "late,4,5,1\n", "line 5: a block is allocated again"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_names_its_place(text, message, saved):
    path = saved(text)
    said = refusal("info", path)
    assert message in said
    assert str(path) in said


def test_a_time_that_a_spreadsheet_rounded_is_unknown(saved):
    path = saved("op,id,bytes,time_ns\nalloc,0,5,1.79887E+18\n")
    assert allocrig("convert", path, "--to", "csv", "-o", "-").stdout == "op,id,bytes\nalloc,0,5\n"


def test_a_row_has_a_limit(saved):
    assert "longer than 16 MiB" in refusal("info", saved(PLAIN + "x" * (17 * MIB)))


def test_optional_columns_by_hand(saved):
    path = saved(
        "op,id,bytes,device,stream,thread,stack\n"
        "inherit,weights,1MiB,1,,,\n"
        "alloc,x,512,cpu,,,\n"
        "alloc,x,2MiB,1,copy,loader,data.py:12:load|train.py:40:main\n"
        "free_late,x,,1,,,\n"
        "step,,,1,,,\n"
        "failed,,1GiB,1,,,model.py:7\n"
    )
    gpu, host = rows("info", path)
    assert (host["device"], host["peak_requested_bytes"]) == (-1, 512)
    counts = ("device", "inherited_blocks", "late_frees", "steps", "streams", "threads", "stacks")
    assert [gpu[key] for key in counts] == [1, 1, 1, 1, 2, 2, 2]
    assert gpu["peak_requested_bytes"] == 3 * MIB
    assert gpu["recorded_oom"]["stack"] == [{"file": "model.py", "line": 7, "function": ""}]


def recorded_rows(path):
    return list(csv.DictReader(gzip.decompress(path.read_bytes()).decode().splitlines()))


def assert_figures(path, changes):
    """`changes` has the size of each allocation, and minus that of each free."""
    info = row("info", path)
    assert info["allocations"] == sum(change > 0 for change in changes)
    assert info["peak_requested_bytes"] == max(itertools.accumulate(changes))
    assert info["complete"]
    return info


@pytest.mark.parametrize("program", ["gnn_sampled_train", "moe_train"])
def test_the_bfc_recordings(program):
    path = RECORDINGS / "bfc" / f"{program}.csv.gz"
    lines = recorded_rows(path)
    sizes = {line["id"]: int(line["bytes"]) for line in lines if line["op"] == "alloc"}
    changes = [sizes[line["id"]] * (1 if line["op"] == "alloc" else -1) for line in lines]
    info = assert_figures(path, changes)
    assert info["peak_reserved_bytes"] == max(int(line["pool_bytes"] or 0) for line in lines)


@pytest.mark.parametrize("program", ["gnn_sampled_train", "moe_train"])
def test_the_rmm_recordings(program, tmp_path):
    path = RECORDINGS / "rmm" / f"{program}.csv.gz"
    signs = {"allocate": 1, "free": -1}
    lines = recorded_rows(path)
    assert_figures(path, [signs[line["Action"]] * int(line["Size"]) for line in lines])
    allocrig("convert", path, "-o", tmp_path / "again.rmm.csv")
    assert read_csv(tmp_path / "again.rmm.csv") == lines


def test_an_rmm_log_with_all_its_oddities(saved):
    log = RMM_HEADER + (
        "1,23:59:59:999999,free,0x100,64,0x0\n"
        "1,00:00:00.000001,allocate,0x100,10,0x1\n"
        "1,00:00:01.000000,allocate,0x200,20,0x2\n"
        "2,00:00:01.000000,allocate,0x300,30,0x2\n"
        "2,00:00:01.000000,allocate,(nil),0,55d0\n"
        "2,00:00:01.000000,allocate,0x0,0,0x55d0\n"
        "2,00:00:01.000000,free,(nil),0,0x55d0\n"
        "2,00:00:02.000000,allocate failure,(nil),999,0\n"
    )
    info = row("info", saved(log))
    counts = ("unmatched_frees", "complete", "allocations", "streams", "threads")
    assert [info[key] for key in counts] == [1, False, 5, 3, 2]
    assert (info["peak_requested_bytes"], info["recorded_oom"]["bytes"]) == (60, 999)
    assert "frees of unknown blocks" in allocrig("info", saved(log)).stdout
    first = allocrig("convert", saved(log), "--to", "csv", "-o", "-").stdout
    assert f",{24 * 3600 * 10**9 + 1000}," in first


@pytest.mark.parametrize(
    ("name", "text", "device"),
    [
        ("log.dev3.csv", RMM, 3),
        ("log.dev1.dev12", RMM, 12),
        ("log.devel.csv", RMM, 0),
        ("a.dev3.d/dev3.csv", RMM, 0),
        ("log.dev3.csv", PLAIN, 0),
    ],
    ids=["usual", "no ending", "no number", "in a folder", "another format"],
)
def test_the_name_of_an_rmm_log_gives_its_device(name, text, device, tmp_path):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    assert row("info", path)["device"] == device


def test_the_older_rmm_layout(saved):
    log = (
        "Event Type,Device ID,Address,Stream,Size (bytes),Free Memory,Start,End\n"
        "Alloc,0,0x10,0,100,0,0.1,0.2\nAlloc,1,0x10,0,7,0,0.1,0.2\n"
        "Realloc,0,0x10,0,300,0,0.3,0.4\nFree,0,0x10,0,0,0,0.5,0.6\n"
    )
    peaks = [(r["device"], r["peak_requested_bytes"]) for r in rows("info", saved(log))]
    assert peaks == [(0, 300), (1, 7)]


@pytest.mark.parametrize(("header", "peak"), [("id,lower,upper", 7), ("buffer,start,end", 12)])
def test_where_a_buffer_ends(header, peak, saved):
    path = saved(f"{header},size\nb,3,5,7\na,0,3,5\n")
    assert row("info", path)["peak_requested_bytes"] == peak


def test_a_buffer_may_be_called_total(saved):
    assert (
        row("info", saved(MINIMALLOC + "total,3,4,24\n"))["peak_requested_bytes"] == 4 * MIB + 1024
    )


@needs_public
@pytest.mark.parametrize("path", sorted(PUBLIC.glob("minimalloc/*")), ids=lambda path: path.stem)
def test_a_public_problem(path):
    buffers = read_csv(path)
    ends = [(int(each["lower"]), int(each["size"])) for each in buffers]
    ends += [(int(each["upper"]), -int(each["size"])) for each in buffers]
    assert_figures(path, [change for _, change in sorted(ends)])
