"""Spares the last step of `all` the analyzer, where no target's verdicts have changed."""

import os
import zlib

from cudabloat.build_tree import marks


def targets_to_check(config: str) -> list[str]:
    """List the targets whose manifests must be true of their files when the build ends."""
    try:
        with open(marks.IN_ALL_FILE, encoding="ascii", errors="replace") as file:
            lines = [line.strip().partition(" ") for line in file]
    except OSError:
        return []  # The analyzer will ask to configure again.
    names = ((kind, f"{target}.{config}") for kind, _, target in lines)
    return [name for kind, name in names if kind == "always" or os.path.exists(f"{name}.outcome")]


def inputs_of_audit(config: str) -> dict[str, object]:
    """Sum up all that the audit reads: its plan, and what each step has found."""
    inputs: dict[str, object] = {
        **marks.stamps_of([marks.AUDIT_PLAN_FILE, marks.IN_ALL_FILE, __file__])
    }
    for file in os.listdir():
        # A step that could not measure leaves its old outcome, and only lacks the mark `done`.
        if file.endswith((f".{config}.host", f".{config}.done")):
            inputs[file] = True
        elif file.endswith(f".{config}.outcome") and (outcome := marks.read_mark(file)):
            inputs[file] = zlib.crc32(outcome["settings"]), zlib.crc32(outcome["json"])
    return inputs


def remember(config: str, inputs: dict[str, object], stderr: bytes) -> None:
    """Keep what an audit that let the build pass has printed."""
    marks.write_mark(_mark_path(config), (inputs, stderr))


def repeat(config: str) -> bool:
    """Print what the last audit did, and return True, if that had the same inputs."""
    inputs, stderr = marks.read_mark(_mark_path(config)) or (None, b"")
    if inputs != inputs_of_audit(config) or not os.path.exists(f"cudabloat_patterns.{config}.d"):
        return False
    os.write(2, stderr)
    return True


def _mark_path(config: str) -> str:
    return f"cudabloat_patterns.{config}.audited"
