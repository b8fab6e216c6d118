"""groundling download"""

import click


@click.command()
@click.option("--model", "models", multiple=True, default=["fast"], show_default=True, help="May be repeated.")
def download(models: tuple[str, ...]) -> None:
    """Fetch and prepare a model ahead of time, for images and offline use. Prints its folder."""
    from groundling.tagger.catalog import find_model
    from groundling.tagger.store import prepared

    for model in models:
        click.echo(prepared(find_model(model)))
