"""Runs in the build, after a link: measures the target, judges it, and audits all targets.

    __main__, script    the small script that every build step runs
    shortcuts/          what the script does by itself, which is all but for new device code
    analyzer/           reads the images, runs the gate, and leaves what the shortcuts need
    locks               keeps two steps from checking one target at once

Starting Python is most of a step's time. So the script runs with `-S`, and until it loads the
analyzer it does without `re`, `typing`, `pathlib`, `json` and `contextlib`, each of which would
take as long as all its work.
"""
