"""Does the work of one build step, in the state folder, which `cudabloat.build_tree` describes.

    python -S __main__.py [--token=TOKEN] [--stamp=NAME] <target>.<config>...
    python -S __main__.py --stamp=NAME --audit=CONFIG

`--token` is not read: it only makes a step's command change with its budgets. With `--stamp`, a
step that succeeds touches `NAME.stamp`, which is the output that the build tool knows.
"""

import os
import sys

from cudabloat.hook.step.locks import TargetLock
from cudabloat.hook.step.shortcuts import audit
from cudabloat.hook.step.shortcuts.target import take_shortcut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import ModuleType

_INTERRUPTED = 130
_ANALYZER = "cudabloat.hook.step.analyzer.entry"


def main(words: list[str]) -> int:
    """Parse the command line by hand, as only CMake writes it, and return the exit status."""
    options = {name: value for name, _, value in (word.partition("=") for word in words)}
    try:
        if "--audit" in options:
            status = _audit(options["--audit"])
        else:
            status = _check(word for word in words if "=" not in word)
    except KeyboardInterrupt:
        return _INTERRUPTED
    if status and status != _INTERRUPTED:
        _analyzer().end_failed_step()
    if not status and "--stamp" in options:
        # CMake warns of a step without a depfile, and only a manifest gives it any contents.
        for suffix in ("d", "stamp"):
            with open(f"{options['--stamp']}.{suffix}", "ab") as file:
                os.utime(file.name)
    return status


def _check(names: "Iterable[str]") -> int:
    status = 0
    for name in names:
        with TargetLock(name):
            if status != _INTERRUPTED and not take_shortcut(name):
                status = max(status, _analyzer().check(name))
    return status


def _audit(config: str) -> int:
    """Check what no step has, or what has changed since its step, and then audit all targets."""
    if status := _check(audit.targets_to_check(config)):
        return status
    return 0 if audit.repeat(config) else int(_analyzer().audit(config))


def _analyzer() -> "ModuleType":
    """Load the analyzer into this process, together with the packages that `-S` has left out."""
    if sys.flags.no_site and _ANALYZER not in sys.modules:
        import site

        site.main()
    from cudabloat.hook.step.analyzer import entry

    return entry
