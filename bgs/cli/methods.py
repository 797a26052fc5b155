"""The command that describes the methods."""

from __future__ import annotations

import inspect

import click

from bgs.cli.tables import format_option, show


@click.command()
@click.argument("name", required=False)
@format_option
def methods(name: str | None, style: str) -> None:
    """List the methods, or describe one and its parameters."""
    from pydantic_core import to_jsonable_python

    from bgs.methods import registry

    if name:
        kind = registry.method_class(name)
        if style == "table":
            click.echo(f"{name}: {inspect.getdoc(kind)}\n")
        defaults = to_jsonable_python(dict(kind()))
        fields = sorted(kind.model_fields.items(), key=lambda field: field[0].startswith("clean_"))
        show(
            [{"parameter": key, "default": defaults[key], "description": f.description} for key, f in fields],
            style,
        )
        return
    kinds = {name: registry.method_class(name) for name in registry.names()}
    rows = [
        {
            "name": name,
            "family": registry.family(name),
            "trainable": kind.can_train,
            "summary": (inspect.getdoc(kind) or "").partition("\n")[0],
        }
        for name, kind in kinds.items()
    ]
    if style != "table":
        show(rows, style)
        return
    width = max(map(len, kinds))
    for row in rows:
        click.echo(f"{row['name']:{width}}  {row['summary']}")
