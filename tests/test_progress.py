from types import SimpleNamespace

import pytest

from vslot.progress import create_progress_bar


@pytest.fixture
def advance_bar(monkeypatch, capsys):
    """Return a function that updates a bar `steps` times, 10 seconds apart, and returns its output."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("vslot.progress.time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(bar, steps):
        with bar:
            for _ in range(steps):
                clock.now += 10
                bar.update()
        return capsys.readouterr().err

    return run


def test_log_mode_prints_a_line_every_30_seconds(advance_bar):
    assert advance_bar(create_progress_bar("Resuming", 20, True, initial=10), 7) == (
        "Resuming: 13 of 20 frames, 65%, 01:10 left\nResuming: 16 of 20 frames, 80%, 00:40 left\n"
    )


def test_a_short_job_and_a_hidden_bar_print_nothing(advance_bar):
    assert (
        advance_bar(create_progress_bar("Drawing", 2, True), 2)
        == advance_bar(create_progress_bar("Drawing", 9, False), 9)
        == ""
    )


def test_percentage_with_postfix_and_count_without_total(advance_bar):
    bar = create_progress_bar("Training", 100, True, unit="")
    bar.set_postfix_str("step 5", refresh=False)
    assert advance_bar(bar, 3) == "Training: 3%, 16:10 left, step 5\n"
    assert advance_bar(create_progress_bar("Segmenting", 0, True), 3) == "Segmenting: 3 frames\n"


def test_a_terminal_gets_a_bar(advance_bar, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert advance_bar(create_progress_bar("Drawing", 2, True), 2).startswith("\rDrawing:   0%|")
