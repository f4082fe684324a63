"""Writes the JSON schemas and the reference pages from the code. `./dev generate` runs it."""

import json

from cudabloat.base.schemas import SCHEMAS
from cudabloat.binary import manifest
from cudabloat.verbs.check.budgets import config
from cudabloat.verbs.check.view import document
from reference_pages import cmake, python, tables, verbs
from support import ROOT

REFERENCE = ROOT / "docs/reference"


def generated():
    """Map each generated file to the text that it should have."""
    schemas = dict(zip(SCHEMAS, (config.schema(), document.schema(), manifest.schema())))
    return {
        **{
            ROOT / f"python/cudabloat/base/schemas/{name}.schema.json": json.dumps(schema, indent=1)
            + "\n"
            for name, schema in schemas.items()
        },
        REFERENCE / "verbs.md": verbs.page(),
        REFERENCE / "cmake.md": cmake.page(),
        REFERENCE / "python.md": python.page(),
        REFERENCE / "toml.md": tables.with_keys((REFERENCE / "toml.md").read_text()),
        REFERENCE / "metrics.md": tables.with_metrics_and_dimensions(
            (REFERENCE / "metrics.md").read_text()
        ),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
