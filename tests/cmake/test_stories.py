"""Seeded stories of a team's work, with real builds and git, beside a model that knows the sizes.

After every step, `check` must give the model's status. From any state, the commands that it prints
must lead back to 0.
"""

import random
import re
import shlex
import subprocess
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

import pytest

from support.cli import cudabloat
from support.project import BUDGET, GENERATORS, PREAMBLE, Project
from support.ratchet_model import ALLOWANCE, LENGTHS, Accepted, Build, merged, status_of, text_of
from support.repositories import commit, git, isolate_git

pytestmark = pytest.mark.nvcc_only

SOURCES_OF = {"big": ("first", "second"), "small": ("third",)}
ARCH_LISTS = ((90,), (80, 90))


@dataclass
class Checkout:
    """All that git tracks."""

    lengths: dict
    targets: tuple = ("big",)
    archs: tuple = ARCH_LISTS[0]
    baselines: dict = field(default_factory=dict)

    def build_of(self, target):
        return Build({name: self.lengths[name] for name in SOURCES_OF[target]}, self.archs)


@dataclass
class Commit:
    id: str
    checkout: Checkout
    has_trailer: bool = False
    records: dict = field(default_factory=dict)
    targets: tuple = ()
    """Those of the build that was recorded."""


class Story:
    def __init__(self, project, rng, mode):
        self.project, self.rng, self.seen = project, rng, Counter()
        self.checkout = Checkout(
            {name: LENGTHS[0] for names in SOURCES_OF.values() for name in names}
        )
        self.built, self.configured, self.conflicts, self.commits = {}, (), set(), []
        project.write({"pyproject.toml": f"{BUDGET}growth.code_size = {ALLOWANCE}\n"})
        self.write_sources()
        git("init", "--quiet", "--initial-branch=main")
        self.commit()
        project.configure(f"-DCUDABLOAT_MODE={mode}")
        self.build()

    # The steps of a story

    def edit(self, name=None):
        name = name or self.rng.choice(sorted(self.checkout.lengths))
        others = [length for length in LENGTHS if length != self.checkout.lengths[name]]
        self.checkout.lengths[name] = self.rng.choice(others)
        self.write_sources()

    def change_architectures(self):
        (self.checkout.archs,) = set(ARCH_LISTS) - {self.checkout.archs}
        self.write_sources()

    def add_or_remove_a_target(self):
        self.checkout.targets = ("big",) if "small" in self.checkout.targets else tuple(SOURCES_OF)
        self.write_sources()

    def build(self, *options):
        command = [self.project.cmake, "--build", self.project.build_dir, *options]
        log = subprocess.run(command, capture_output=True, text=True).stdout
        self.configured = self.checkout.targets
        for target in re.findall(r"^cudabloat: (\w+): .* kernels? for", log, re.MULTILINE):
            self.built[target] = self.checkout.build_of(target)

    def build_one_target(self):
        self.build("--target", "big")

    def build_one_target_afresh(self):
        self.project.build("--target", "clean")
        for target in self.checkout.targets:
            self.built.pop(target, None)
        self.build_one_target()

    def accept(self, *words):
        result = cudabloat(*(words or ("check", self.project.build_dir, "--accept")))
        for target in re.findall(r"^cudabloat: (\w+): accepted", result.out, re.MULTILINE):
            assert self.built[target] == self.checkout.build_of(target), "it is out of date"
            baselines = self.checkout.baselines
            baselines[target] = baselines.get(target, Accepted()).after(self.built[target])
            self.conflicts.discard(target)
        return result

    def commit(self):
        git("add", "--all")
        self.commits.append(Commit(commit(), deepcopy(self.checkout)))

    def reset(self):
        git("reset", "--quiet", "--hard")
        git("clean", "--quiet", "--force", "-d")
        self.checkout = deepcopy(self.commits[-1].checkout)

    def record(self):
        self.commit()
        self.rng.choice([self.build, self.build_one_target])()
        if cudabloat("history", "--record", self.project.build_dir).status == 0:
            assert all(build == self.checkout.build_of(t) for t, build in self.visible.items())
            self.commits[-1].records, self.commits[-1].targets = self.visible, self.configured
            self.seen["record"] += 1

    def merge_two_accepts(self):
        self.commit()
        base, sides = self.commits[-1], []
        for branch, name in zip(
            ("theirs", "main"), self.rng.sample(sorted(base.checkout.lengths), 2)
        ):
            git("checkout", "--quiet", "-B", branch, base.id)
            self.checkout = deepcopy(base.checkout)
            self.edit(name)
            self.build()
            self.accept()
            self.commit()
            sides.append((name, self.checkout))
        (name, theirs), (_, ours) = sides
        del self.commits[-2]
        with suppress(subprocess.CalledProcessError):
            git("merge", "--quiet", "--no-commit", "theirs")
        unmerged = git("diff", "--name-only", "--diff-filter=U").splitlines()
        self.conflicts = {path.split("/")[1] for path in unmerged}

        ours.lengths[name] = theirs.lengths[name]
        for target in ours.baselines.keys() | theirs.baselines.keys():
            old, *new = (side.baselines.get(target) for side in (base.checkout, ours, theirs))
            both = merged(old or Accepted(), *new) if all(new) else new[0] or new[1]
            assert (both is None) == (target in self.conflicts)
            ours.baselines[target] = both or new[0]
        self.seen["conflict" if self.conflicts else "merge"] += 1
        self.build()
        self.follow_the_printed_commands()
        self.commit()

    def check_against_a_record(self):
        start = self.rng.randrange(len(self.commits))
        recorded = [past for past in reversed(self.commits[: start + 1]) if past.records]
        references = {}
        for target in self.visible if recorded else ():
            # A target that the nearest recorded build does not have starts from zero.
            if target not in recorded[0].targets:
                references[target] = Accepted()
            elif holder := next((past for past in recorded if target in past.records), None):
                references[target] = Accepted().after(holder.records[target])
        expected = status_of(self.visible, references)
        if expected == 1 and any(past.has_trailer for past in self.commits[start + 1 :]):
            expected = 0 if references.keys() == self.visible.keys() else 2
        elif expected == 1:
            # Growth that the base may have accepted since a target's record cannot be told.
            sure = {
                target: reference
                for target, reference in references.items()
                if not self.has_trailer_since_the_record_of(target, recorded, start)
            }
            expected = status_of(self.visible, sure)

        words = "check", self.project.build_dir, f"--against=rev:{self.commits[start].id}"
        result = cudabloat(*words)
        assert result.status == expected, result.err
        self.seen[f"against {expected}"] += 1
        if expected == 1:
            command = re.search("git (commit .*)", result.err)[1]
            git(*shlex.split(command.replace("<reason>", "it is meant")))
            last = self.commits[-1].checkout
            self.commits.append(Commit(git("rev-parse", "HEAD"), last, has_trailer=True))
            assert cudabloat(*words).status == (
                0 if references.keys() == self.visible.keys() else 2
            )

    def follow_the_printed_commands(self):
        for _ in range(2 * len(SOURCES_OF) + 1):
            status, _, err = self.check()
            if status == 0:
                return
            refusal = self.accept(*shlex.split(re.search("baseline: cudabloat (.*)", err)[1])).err
            if command := re.search(r"with cmake (--build .*), or", refusal):
                assert shlex.split(command[1]) == ["--build", str(self.project.build_dir)]
                self.build()
        pytest.fail("the commands lead in a circle")

    # What holds after each of them.

    def check(self):
        result = cudabloat("check", self.project.build_dir)
        baselines = self.checkout.baselines
        readable = {target: baselines[target] for target in baselines.keys() - self.conflicts}
        assert result.status == status_of(self.visible, readable), result.err
        for target, build in self.visible.items():
            if target in self.checkout.targets and build != self.checkout.build_of(target):
                assert f"{target} is out of date" in result.err
        self.seen[result.status] += 1
        return result

    def has_trailer_since_the_record_of(self, target, recorded, base):
        holders = [
            past for past in recorded if target in past.records and target in recorded[0].targets
        ]
        first = self.commits.index((holders or recorded)[0]) + 1
        return any(past.has_trailer for past in self.commits[first : base + 1])

    @property
    def visible(self):
        return {target: self.built[target] for target in self.configured if target in self.built}

    def write_sources(self):
        checkout = self.checkout
        archs = " ".join(f"{arch}-real" for arch in checkout.archs)
        libraries = (
            f"add_library({target} STATIC {' '.join(f'{name}.cu' for name in SOURCES_OF[target])})"
            for target in checkout.targets
        )
        lines = [
            f"{PREAMBLE}include(CudaBloat)",
            f"set(CMAKE_CUDA_ARCHITECTURES {archs})",
            *libraries,
        ]
        files = {f"{name}.cu": text_of(name, length) for name, length in checkout.lengths.items()}
        files["CMakeLists.txt"] = "\n".join(lines)
        paths = {name: self.project.source / name for name in files}
        changed = [
            name
            for name in files
            if not paths[name].exists() or paths[name].read_text() != files[name]
        ]
        self.project.write({name: files[name] for name in changed})


STEPS = [
    *[Story.edit] * 3,
    *[Story.build, Story.follow_the_printed_commands, Story.record] * 2,
    *[Story.check_against_a_record] * 3,
    *(Story.change_architectures, Story.add_or_remove_a_target, Story.accept, Story.commit),
    *(Story.build_one_target, Story.build_one_target_afresh, Story.reset, Story.merge_two_accepts),
]
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.matrix) for seed in (0, *range(2, 12)))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_story(seed, tmp_path, detected, monkeypatch):
    project = Project(tmp_path, detected, generator=GENERATORS[seed % 2])
    project.source.mkdir()
    isolate_git(monkeypatch, tmp_path)
    monkeypatch.chdir(project.source)
    rng = random.Random(seed)
    story = Story(project, rng, mode=("warn", "error", "maintainer")[seed % 3])
    # Each step comes up, in an order of its own.
    for step in (*rng.sample(STEPS, len(STEPS)), *rng.choices(STEPS, k=10)):
        print(step.__name__)
        step(story)
        story.check()
    story.follow_the_printed_commands()
    assert story.seen[0]
    assert story.seen[1] + story.seen[2]
