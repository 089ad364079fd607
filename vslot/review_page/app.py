"""The routes of the review page. Every URL starts with the access token."""

import mimetypes
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from flask import Blueprint, Flask, Response, abort, request
from flask.typing import ResponseReturnValue

from vslot.config.arguments import convert_value
from vslot.editing.edits import Edits
from vslot.editing.saving import EditConflictError
from vslot.errors import VslotError
from vslot.prompts.table import SparsePrompt
from vslot.review_page.access import restrict_access
from vslot.review_page.jobs import JobRunner
from vslot.review_page.session import ReviewSession
from vslot.storage.run import RUN_FILE
from vslot.video.selection import Input

OPEN_SESSION_COUNT = 2  # each holds a buffer of decoded frames
MAX_REQUEST_BYTES = 2**20


def create_app(runs: dict[str, Path], source: Input | None, token: str, jobs: JobRunner) -> Flask:
    """`runs` has the run directories by clip name. URLs refer to a clip by its index, never by a path."""
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may map it to text/plain
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    restrict_access(app, token)
    routes = Blueprint("clip", __name__, url_prefix=f"/{token}/clips/<int:clip>")
    paths, lock = list(runs.values()), Lock()

    @lru_cache(OPEN_SESSION_COUNT)
    def open_session(path: Path, run_version: str) -> ReviewSession:
        return ReviewSession(path, source, run_version)

    def get_session(clip: int) -> ReviewSession:
        if clip >= len(paths):
            abort(404)
        run_version = str((paths[clip] / RUN_FILE).stat().st_mtime_ns)  # changes if the run is replaced
        with lock:
            return open_session(paths[clip], run_version)

    def get_idle_session(clip: int) -> ReviewSession:
        """An edit would change the meaning of the ids that the running job uses."""
        if jobs.get_status(clip)["state"] == "running":
            raise VslotError("prompts are being applied to this run; wait for them, or cancel them")
        return get_session(clip)

    @app.get(f"/{token}/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/clips")
    def list_clips() -> ResponseReturnValue:
        return list(runs)

    @routes.get("/metadata")
    def get_metadata(clip: int) -> ResponseReturnValue:
        return get_session(clip).get_metadata()

    @routes.get("/state")
    def get_state(clip: int) -> ResponseReturnValue:
        return get_session(clip).read_state()

    @routes.get("/source")
    def open_source(clip: int) -> ResponseReturnValue:
        get_session(clip).open_source()
        return {}

    @routes.get("/corrections")
    def load_corrections(clip: int) -> ResponseReturnValue:
        get_session(clip).load_corrected_ranges()
        return {}

    @routes.get("/outlines/<int:position>")
    def get_outlines(clip: int, position: int) -> ResponseReturnValue:
        return get_session(clip).read_outlines(position)

    @routes.get("/images/<int:position>")
    def get_image(clip: int, position: int) -> ResponseReturnValue:
        return Response(get_session(clip).read_jpeg(position), mimetype="image/jpeg")

    @routes.post("/edit")
    def save_edit(clip: int) -> ResponseReturnValue:
        get_idle_session(clip).save_edit(_get_field("revision", str), _parse_edit())
        return get_state(clip)

    @routes.post("/undo")
    def undo_edit(clip: int) -> ResponseReturnValue:
        get_idle_session(clip).undo_edit(_get_field("revision", str))
        return get_state(clip)

    @routes.post("/prompts")
    def apply_prompts(clip: int) -> ResponseReturnValue:
        revision, track_id = _get_field("revision", str), _get_field("id", int | None)
        rows, seconds = _parse_prompts(), _get_field("seconds", int | None)
        jobs.start_job(clip, get_session(clip).create_prompt_job(revision, track_id, rows, seconds))
        return {}

    @routes.get("/job")
    def get_job_status(clip: int) -> ResponseReturnValue:
        return jobs.get_status(clip)

    @routes.post("/cancel")
    def cancel_job(clip: int) -> ResponseReturnValue:
        jobs.cancel_job()
        return {}

    @routes.post("/check")
    def set_event_checked(clip: int) -> ResponseReturnValue:
        get_session(clip).set_event_checked(_get_field("key", str), _get_field("isChecked", bool))
        return get_state(clip)

    @app.errorhandler(VslotError)
    def report_error(error: VslotError) -> ResponseReturnValue:
        return {"error": str(error)}, 409 if isinstance(error, EditConflictError) else 400

    @app.errorhandler(OSError)
    def report_os_error(error: OSError) -> ResponseReturnValue:
        return {"error": f"{error.filename}: {error.strerror}" if error.filename else str(error)}, 500

    app.register_blueprint(routes)
    return app


def _get_field(name: str, annotation: Any) -> Any:
    body = request.get_json()
    return convert_value(name, body.get(name) if isinstance(body, dict) else None, annotation)


def _parse_prompts() -> list[SparsePrompt]:
    """Return the points and boxes, with id 0 for a negative point and id 1 for the others."""

    def parse_prompt(number: int, item: dict[str, Any]) -> SparsePrompt:
        size = (int(item["width"]), int(item["height"])) if "width" in item else None
        frame, x, y = (int(item[key]) for key in ("frame", "x", "y"))
        return SparsePrompt(f"prompt {number}", frame, int(not item.get("isNegative")), x, y, size)

    try:
        return [parse_prompt(number, item) for number, item in enumerate(request.get_json()["prompts"], 1)]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise VslotError("prompts: is not a list of points and boxes") from error


def _parse_edit() -> Edits:
    ids = _get_field("ids", tuple[int, ...])
    match action := _get_field("action", str):
        case "swap":
            return Edits(swap=[(*ids, _get_field("frame", int))])
        case "split":
            return Edits(split=[(*ids, _get_field("frame", int))])
        case "merge":
            return Edits(merge=[ids])
        case "drop":
            return Edits(drop=ids)
        case "label":
            return Edits(label=dict.fromkeys(ids or [None], _get_field("label", str)))
    raise VslotError(f"action: {action!r} is not an edit")
