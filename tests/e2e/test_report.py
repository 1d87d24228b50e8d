"""The HTML page in a real browser."""

import json
import pickle
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from rig import MIB, allocrig, refusal, row, snapshot
from snapshots import entry, freed, load, save, started_late, tiny

HOSTILE = "</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Makes a report and opens it. Any error or request in the page fails the test."""
    trouble = []

    def opened(*arguments, **options):
        path = tmp_path / "report.html"
        allocrig("report", *arguments, "-o", path)
        page = browser.new_page(**options)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
        page.goto(path.as_uri())
        return page

    yield opened
    assert trouble == []


def data_of(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text())[1])


@pytest.mark.parametrize(
    ("program", "verdict", "words"),
    [
        ("eval_loss_sum.limit", "Leak, and out of memory", "programs.py:117"),
        ("growing_cat", "Fragmentation", "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments"),
        ("inline_cuda", "Healthy", "No leak"),
    ],
)
def test_the_answer_is_on_a_phones_first_screen(show, program, verdict, words):
    page = show(snapshot(program), viewport={"width": 375, "height": 700}, color_scheme="dark")
    assert page.locator(".verdict h2").inner_text() == verdict
    assert page.locator(".verdict").get_by_text(words).first.bounding_box()["y"] < 600
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_hovering_shows_size_and_stack_as_text(show, tmp_path):
    data = tiny()
    data["device_traces"][0][1]["frames"] = [{"filename": "<!--a.py", "line": 3, "name": HOSTILE}]
    page = show(save(tmp_path, data, name="<b>.pickle"), "-a", "torch")
    assert page.locator("h1").inner_text() == "<b>"
    assert page.locator("img").count() == 0

    blocks = page.get_by_label("Blocks by address and time")
    blocks.hover(position={"x": blocks.bounding_box()["width"] - 30, "y": 340})
    assert page.locator("#tip").inner_text().startswith(f"4 MiB  <!--a.py:3 ({HOSTILE})")
    page.get_by_label("Memory over time with torch").hover()
    assert "reserved  20 MiB" in page.locator("#tip").inner_text()


def test_a_state_without_history_still_has_its_segments(show, tmp_path):
    page = show(save(tmp_path, tiny()["segments"]))
    assert "16 MiB of 20 MiB" in page.inner_text("main")


def test_a_doubtful_fit_is_shown_as_one(show, tmp_path):
    page = show(save(tmp_path, started_late(load("gnn_sampled_train.limit"), 0.97)))
    assert "may not fit" in page.locator("h3").last.inner_text()
    assert "may not fit" in page.inner_text("table")


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps({"segments": [], "device_traces": [[]]}),
        b"op,id,bytes\nfailed,,1GiB\n",
        b"op,id,bytes\nalloc,a,0\n",
        b"op,id,bytes,device\nalloc,a,1GiB,cpu\n",
    ],
    ids=["nothing", "a failure alone", "no bytes", "host"],
)
def test_a_trace_with_little_in_it_gets_a_sound_page(show, content, tmp_path):
    assert not re.search("NaN|undefined|Infinity", show(save(tmp_path, content)).inner_text("main"))


def test_result_files_give_comparisons_and_trends(show, tmp_path):
    for name in ("monday", "tuesday"):
        allocators = ["-a", "torch", "-a", "direct", "-a", "null"]
        allocrig(
            "run", "scoped_temp", *allocators, "-t", "metal", "--json", tmp_path / f"{name}.json"
        )
    page = show(tmp_path / "monday.json", tmp_path / "tuesday.json")
    assert page.locator("h2").all_inner_texts() == ["Trend", "Waste against speed in tuesday"]
    assert "metal (simulated)" in page.inner_text("table")


@pytest.mark.sanitized
def test_downsampling_keeps_the_peak_and_bounds_the_size(tmp_path):
    history = []
    for number in range(30000):
        size = 900 * MIB if number == 12345 else 512 * (1 + number % 7)
        frames = [{"filename": f"{'<' * 200}{number}.py", "line": number, "name": "f"}]
        history += [entry("alloc", 0, size, frames=frames), *freed(0, size)]
    path = save(tmp_path, {"segments": [], "device_traces": [history]})
    allocrig("report", path, "-a", "tlsf", "-o", tmp_path / "report.html")
    (section,) = data_of(tmp_path / "report.html")["traces"]
    (run,) = section["runs"]
    assert len(run["columns"]) <= 700
    peaks = [max(figure) for figure in zip(*run["columns"], strict=True)]
    assert peaks == [900 * MIB, run["peak_allocated_bytes"], run["peak_reserved_bytes"]]
    assert peaks[2] == row("run", path, "-a", "tlsf")["peak_reserved_bytes"]
    assert (tmp_path / "report.html").stat().st_size < 3_000_000


def test_it_needs_a_place_to_write():
    assert "-o report.html" in refusal("report", "scoped_temp")


def test_a_result_in_a_folder_is_not_overwritten(tmp_path):
    allocrig("run", "scoped_temp", "--json", tmp_path / "1.json")
    assert "it is an input" in refusal("report", tmp_path, "-o", tmp_path / "1.json")
