import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from vslot.config.arguments import convert_arguments
from vslot.errors import VslotError, log_warning
from vslot.exports.clips import find_finished_runs
from vslot.review_page.server import serve_review_page
from vslot.storage.run import Run
from vslot.video.selection import Input


@convert_arguments
def review(
    run: Run | str | Path, *, port: int = 0, browser: bool = True, source: Input | None = None
) -> None:
    """Serve the editing page for a run, or for every run below a directory, until KeyboardInterrupt.

    It prints the page's URL, and opens it if `browser` is set. Port 0 selects a free port.
    """
    root, warnings = Path(run), list[str]()
    paths = {name: run.path for name, run in find_finished_runs(root, warnings).items()}
    if source is not None and len(paths) > 1:
        raise VslotError(f"--source: {root} holds {len(paths)} runs; review them one at a time")
    for warning in warnings:
        log_warning(warning)
    with serve_review_page(paths, source, port) as url, suppress(KeyboardInterrupt):
        print(f"Open {url}\nEach edit is saved at once. Press Ctrl-C to stop.", flush=True)
        if browser:  # some browser commands block until their window is closed
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        while True:
            time.sleep(3600)
