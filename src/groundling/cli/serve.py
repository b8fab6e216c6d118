"""groundling serve"""

import click

from groundling.cli.options import detector_options
from groundling.detector import Detector
from groundling.extras import require


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, it needs GROUNDLING_API_KEY.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--no-api-key", is_flag=True, help="Let anyone who can reach --host use the server.")
@click.option("--max-queue", type=click.IntRange(1), default=128, show_default=True, help="Requests held at once.")
@click.option("--max-body-mb", type=click.IntRange(1), default=8, show_default=True)
@detector_options
def serve(detector: Detector, host: str, port: int, no_api_key: bool, max_queue: int, max_body_mb: int) -> None:
    """Serve the HTTP API, and a page to try it on."""
    require("fastapi", "uvicorn", "prometheus_client", extra="server", purpose="The server")
    from groundling.server.gate import Limits
    from groundling.server.run import run

    run(detector, host, port, Limits(max_queue, max_body_mb << 20), open_to_all=no_api_key)
