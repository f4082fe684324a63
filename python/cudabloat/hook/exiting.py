"""Ends a process of the build without taking the interpreter apart.

Freeing every module would add a tenth to the time of a build step.
"""

import atexit
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_COULD_NOT_TELL = 2


def exit_after(main: "Callable[[], int]") -> None:
    """Run `main`, which must flush what it prints, and have the process end with its status."""
    status = _COULD_NOT_TELL
    # The handler that is registered first runs last, so all others still clean up.
    atexit.register(lambda: os._exit(status))
    status = main()
