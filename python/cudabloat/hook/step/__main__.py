"""Runs a build step. CMake calls this file by its path, as `python -S` finds no package."""

import sys

if __name__ == "__main__":
    # Python compiles this file on every run, so all else lies in modules.
    del sys.path[0]
    # Windows spells the path with backslashes, so only the length of its end is known.
    sys.path.append(__file__[: -len("/cudabloat/hook/step/__main__.py")])
    from cudabloat.hook.exiting import exit_after
    from cudabloat.hook.step.script import main

    sys.path.pop()
    exit_after(lambda: main(sys.argv[1:]))
