import re
from html.parser import HTMLParser

import pytest

from phasefit import history
from phasefit.cli.report import report
from phasefit.report import style
from phasefit.report.timeline import save_timelines
from tests.history.made_up import MIB, add_run

LOAD_THEN_SOLVE = [
    {"seconds": 600, "mib": 4096, "name": "load"},
    {"seconds": 3600, "mib": 1024, "name": "solve"},
]


def printed(folder, capsys):
    report(folder, None)
    return capsys.readouterr().out


def test_reserved_is_set_against_used_and_a_split_is_priced(tmp_path, capsys):
    add_run(tmp_path, LOAD_THEN_SOLVE, "align", period_s=10, reserved_mem_bytes=8192 * MIB)
    add_run(tmp_path, [{"seconds": 60, "mib": 10}], "steady")
    text = printed(tmp_path, capsys)
    assert re.search(r"align +1 +70 min +8 GiB +4 GiB +18%", text)
    # 3 GiB for an hour, of 4 GiB for 70 minutes.
    assert re.search(r'between "load" and "solve", about 10 min in.* 64% .* 3 GiB·h', text)
    assert text.count("Splitting") == 1


def test_a_gpu_held_through_a_cpu_phase_is_worth_a_split(tmp_path, capsys):
    on_gpu = {"seconds": 25, "mib": 100, "gpu_mib": 900, "gpu_util": 1}
    add_run(tmp_path, [{"seconds": 75, "mib": 100}, on_gpu])
    assert "75% of the GPU time" in printed(tmp_path, capsys)


def test_the_page_stands_alone_and_names_stay_text(tmp_path, capsys):
    name = "<script>alert(1)</script> $\\x{$ [/red] 漢"
    add_run(tmp_path, [{"seconds": 9, "mib": 9, "name": name}], name, status="killed")
    add_run(tmp_path, [], "never sampled", status="timeout")
    assert name in printed(tmp_path, capsys)

    tags, links = set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for key, value in attributes if key.endswith(("href", "src")))

    page = (tmp_path / "report.html").read_text("utf-8")
    Reader().feed(page)
    assert "svg" in tags and "script" not in tags and "≥ 9 MiB" in page
    assert all(link.startswith("#") for link in links)


def test_a_damaged_file_is_named_once(tmp_path, capsys):
    add_run(tmp_path)
    history.compact(tmp_path)
    (tmp_path / "runs/bad.parquet").write_text("bad")
    report(tmp_path, tmp_path / "page.html")
    assert capsys.readouterr().err.count("bad.parquet is damaged") == 1


def test_an_empty_history_says_how_to_fill_it(tmp_path):
    with pytest.raises(ValueError, match="phasefit record"):
        report(tmp_path, None)


def test_figures_are_the_same_bytes_each_time(tmp_path):
    add_run(tmp_path, LOAD_THEN_SOLVE, period_s=5)
    frames = history.runs(tmp_path), history.phases(tmp_path), history.samples(tmp_path)
    kinds = ("png", "pdf", "svg")
    for name in "ab":
        save_timelines(*frames, *(tmp_path / f"{name}.{kind}" for kind in kinds))
    for kind in kinds:
        assert (tmp_path / f"a.{kind}").read_bytes() == (tmp_path / f"b.{kind}").read_bytes()
    assert b"CreationDate" not in (tmp_path / "a.pdf").read_bytes()


def test_log_axes_have_plain_labels(tmp_path):
    with style.figure(tmp_path / "log.svg") as figure:
        axes = figure.subplots()
        axes.semilogy([1, 2e6])
    assert {"1", "1k", "1M"} <= {label.get_text() for label in axes.get_yticklabels()}
