"""Reading the TOML files that people edit."""

import re
from pathlib import Path
from typing import Any

import tomli

from cudabloat.errors import ConfigError


def read_toml(path: Path, label: str) -> tuple[str, dict[str, Any]]:
    """The text and the document of a file that messages call `label`."""
    try:
        text = path.read_text("utf-8-sig")
        return text, tomli.loads(text)
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}", label) from None
    except UnicodeError:
        raise ConfigError("it is not UTF-8, which TOML requires", label) from None
    except (tomli.TOMLDecodeError, RecursionError, ValueError) as error:
        line = re.search(r"line (\d+)", str(error))
        place = f"{label}:{line[1]}" if line else label
        raise ConfigError(f"invalid TOML: {error}", place) from None
