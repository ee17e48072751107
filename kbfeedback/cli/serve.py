"""The command that serves the curator's pages."""

from typing import Any

import click

from kbfeedback.cli.kb.common import location_argument, open_knowledge_base, who_option
from kbfeedback.errors import make_missing_extra_error
lazy from kbfeedback.kb.service.maintenance import preload_model

THREAD_COUNT = 12


@click.command("serve")
@location_argument
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@who_option
def serve_pages(location: str, port: int, who: str | None) -> None:
    """Serve profile pages on this machine only. There are no accounts."""
    try:
        from waitress.server import create_server  # noqa: PLC0415

        from kbfeedback.web.app import create_app  # noqa: PLC0415
    except ImportError:
        raise make_missing_extra_error("serve", "web") from None
    kb = open_knowledge_base(location, who)
    preload_model(kb.context, kb.actor)
    socket_map: dict[int, Any] = {}
    try:
        app = create_app(kb.context, kb.actor)
        server = create_server(app, socket_map, host="127.0.0.1", port=port, threads=THREAD_COUNT)
        port = server.effective_port  # type: ignore[union-attr]
        click.echo(f"Serving at http://127.0.0.1:{port}/ (Ctrl-C stops it)", err=True)
        server.run()  # on a signal, it waits for the running requests and returns
    finally:
        for dispatcher in list(socket_map.values()):  # the server and its client connections
            dispatcher.close()
