"""groundling download"""

import click

from groundling.detector import Detector


@click.command()
@click.option("--model", "models", multiple=True, default=["fast"], show_default=True, help="May be repeated.")
def download(models: tuple[str, ...]) -> None:
    """Fetch and prepare a model ahead of time, for images and offline use. Prints a tagger's folder."""
    from groundling.tagger.catalog import Model
    from groundling.tagger.store import prepared

    for model in models:
        if isinstance((detector := Detector(model, device="cpu")).card, Model):
            click.echo(prepared(detector.card))
        else:
            detector.load()
