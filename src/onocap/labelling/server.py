"""The HTTP server: a single-page client, its JSON API and the items' media."""

import io
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from filelock import FileLock, Timeout
from flask import Flask, Response, abort, request, send_file
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from onocap.errors import InputError
from onocap.labelling.access import AccessPolicy
from onocap.labelling.database import Database, Study
from onocap.labelling.input_validation import validate_caption
from onocap.labelling.media import render_clips
from onocap.labelling.service import AnnotationService, StaleAssignmentError

MAX_REQUEST_BYTES = 64 * 1024
THREAD_COUNT = 8


def serve(
    database: Database,
    study: Study | None,
    policy: AccessPolicy,
    port: int,
    on_ready: Callable[[str], None],
) -> None:
    """Serve `study`, or the stored study if None, until interrupted. `on_ready` gets the URL."""
    with ExitStack() as stack:
        family = socket.AF_INET6 if ":" in policy.host else socket.AF_INET
        try:
            sock = stack.enter_context(socket.create_server((policy.host, port), family=family))
        except OSError as error:
            problem = f"cannot listen on {policy.host}, port {port}: {error.strerror}"
            raise InputError(f"{problem}. Use another --port or --host") from None
        if study is None:
            database.read()  # fails on an invalid path before a lock file is created
        try:
            stack.enter_context(FileLock(f"{database.path.resolve()}.lock", blocking=False))
        except Timeout:
            raise InputError(f"{database.path} is locked by another server") from None
        if study is not None:
            database.save_study(study)
        app = create_app(AnnotationService(database), policy)
        server = create_server(
            app, sockets=[sock], threads=THREAD_COUNT, max_request_body_size=MAX_REQUEST_BYTES
        )
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # no queue depth warnings
        on_ready(policy.get_url(sock.getsockname()[1]))
        server.run()


def create_app(service: AnnotationService, policy: AccessPolicy) -> Flask:
    app = Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    policy.register_hooks(app)

    @app.get("/")
    def get_index() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/overview")
    def get_overview() -> dict[str, Any]:
        return service.get_overview()

    @app.post("/api/state")
    def get_state() -> dict[str, Any]:
        name, index = _get_field("annotator", str), _get_field("index", int | None)
        key, question = (_get_field(f, str | None) or "" for f in ("item_key", "question"))
        return service.get_state(name, index, key, question)

    @app.post("/api/answer")
    def save_answer() -> dict[str, Any]:
        name, key, question = (_get_field(f, str) for f in ("annotator", "item_key", "question"))
        raw_input = None if _get_field("skip", bool | None) else _get_field("raw_input", dict)
        if _get_field("study_id", str | None) not in (None, service.database.study_id):
            raise InputError("Not saved: the server now runs another study. Reload to join it.")
        service.save_answer(name, key, question, raw_input, _get_field("revision", str | None))
        return {"saved": True}

    @app.post("/api/word")
    def preview_word() -> dict[str, Any]:
        return asdict(service.task.validate_word(_get_field("raw_input", str)))

    @app.post("/api/caption")
    def preview_caption() -> dict[str, Any]:
        return asdict(validate_caption(_get_field("raw_input", list)))

    @app.get("/media/<key>/<clip>.<any(wav, png):suffix>")
    def get_media(key: str, clip: str, suffix: str) -> Response:
        """Look clips up by item key, never by path, so that no other file is reachable."""
        item = service.task.items.get(key)
        if item is None or clip not in item.clips:
            abort(404)
        content = render_clips(tuple(item.clips.values()))[suffix][list(item.clips).index(clip)]
        return send_file(io.BytesIO(content), download_name=f"{clip}.{suffix}")

    @app.errorhandler(InputError)
    def handle_input_error(error: InputError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409 if isinstance(error, StaleAssignmentError) else 400

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    return app


def _get_field(name: str, expected_type: Any) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), expected_type):
        raise InputError(f"The request field {name!r} is missing or has the wrong type.")
    return body.get(name)
