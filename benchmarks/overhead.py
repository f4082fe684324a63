"""What CudaBloat adds to a project's build. Run by `./dev overhead BUILD SOURCE`.

BUILD is a Ninja tree that includes the module and has been built, and SOURCE one of its CUDA files.
A compiler's time varies by more than the checks take, so those are timed alone, one after the
other, beside the work with the module off. The full build is the sum of the steps in Ninja's log.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def logged_seconds(build):
    steps = (line.split("\t") for line in (build / ".ninja_log").read_text().splitlines()[1:])
    latest = {output: (start, end, command) for start, end, _, output, command in steps}
    return sum(int(end) - int(start) for start, end, _ in set(latest.values())) / 1000


def without(build, source):
    configure = seconds("cmake", "-DCUDABLOAT_MODE=off", build)
    seconds("cmake", "--build", build)
    os.utime(source)
    return configure, seconds("cmake", "--build", build), logged_seconds(build)


def added(build):
    configure = seconds("cmake", "-DCUDABLOAT_MODE=warn", build)
    seconds("cmake", "--build", build)
    state = build / "CMakeFiles" / "CudaBloat"
    for path in (*state.glob("*.done"), *state.glob("*.stamp")):
        path.unlink()
    again = seconds("cmake", "--build", build, "-j1")
    for index in state.glob("*.manifests"):
        for manifest in index.read_text().splitlines()[1:]:
            Path(manifest).unlink(missing_ok=True)
    return configure, again, seconds("cmake", "--build", build, "-j1")


def main():
    parser = argparse.ArgumentParser("./dev overhead", description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    build, runs = options.build, range(options.repeats)
    theirs = list(map(min, zip(*(without(build, options.source) for _ in runs))))
    ours = list(map(min, zip(*(added(build) for _ in runs))))
    ours[0] -= theirs[0]
    for work, base, extra in zip(("configure again", "one file", "full build"), theirs, ours):
        print(f"{work}: {base:.1f} s, and {extra:.1f} s more ({extra / base:.1%})")


if __name__ == "__main__":
    main()
