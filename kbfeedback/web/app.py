"""Creating the Flask application."""

import re
from urllib.parse import quote

from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from kbfeedback.errors import DatabaseError, InputError, NotFoundError
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import STATUS_PHRASES
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.web.pages import actions, views
from kbfeedback.web.security import register_security_hooks

MAX_REQUEST_BYTES = 32 << 20


def create_app(context: ServiceContext, actor: Actor) -> Flask:
    """Return the application that serves `context`, and logs every change under `actor`."""
    app = Flask(__name__)
    app.config.update(
        SERVICE_CONTEXT=context,
        ACTOR=actor,
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES,
    )
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.add_template_test(
        lambda value: bool(re.fullmatch(r"https?://\S+", value, re.I)), "web_address"
    )
    app.add_template_filter(lambda doi: f"https://doi.org/{quote(doi)}", "doi_link")
    app.add_template_filter(STATUS_PHRASES.__getitem__, "status_phrase")
    register_security_hooks(app)
    app.register_blueprint(views.blueprint)
    app.register_blueprint(actions.blueprint)

    @app.errorhandler(HTTPException)
    def render_http_error(error: HTTPException) -> ResponseReturnValue:
        return render_template("error.html", message=error.description), error.code or 500

    @app.errorhandler(InputError)
    def render_input_error(error: InputError) -> ResponseReturnValue:
        is_missing_page = isinstance(error, NotFoundError) and request.method != "POST"
        status_code = 404 if is_missing_page else 400
        return render_template("error.html", message=f"The request failed: {error}."), status_code

    @app.errorhandler(DatabaseError)
    def render_database_error(error: DatabaseError) -> ResponseReturnValue:
        return render_template(
            "error.html", message=f"The database is not available: {error}."
        ), 503

    return app
