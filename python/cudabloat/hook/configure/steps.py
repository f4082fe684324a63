"""Turns the plans into CMake code, which calls the functions of `cmake/detail/steps.cmake`.

All that needs no command of CMake's is worked out here, as CMake's own language takes far longer.
"""

import hashlib
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path

from cudabloat.build_tree.marks import AUDIT_PLAN_FILE
from cudabloat.build_tree.state import STATE_FOLDER, KeyValues, Plan
from cudabloat.verbs.check.budgets.cmake import budget_lines

SCRIPT = (Path(__file__).parents[1] / "step/__main__.py").as_posix()
_GENERATOR_EXPRESSION = re.compile(r"\$<.*>")


def cmake_call(function: str, *arguments: str) -> str:
    """Return a call of `_cudabloat_<function>`, whose arguments arrive exactly as they are."""
    return f"_cudabloat_{function}({' '.join(map(_bracket_argument, arguments))})"


def _bracket_argument(text: str) -> str:
    fence = "="
    while f"]{fence}" in text:
        fence += "="
    return f"[{fence}[{text}]{fence}]"


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


class TargetSteps:
    """The build steps of one watched target."""

    def __init__(
        self, target: KeyValues, plan: Plan, had_device_code: bool, taken_names: Container[str]
    ) -> None:
        """Plan the steps. `had_device_code` says whether an earlier build has found any."""
        self.target, self.plan, self._name = target, plan, target.name
        self.state_name = f"{target.name}.$<CONFIG>"
        """The name of its files in the state folder, without their suffix."""
        self._is_custom = bool(target.flag("_CUDABLOAT_ALWAYS_RUN"))
        if self._is_custom:
            self._has_companion = not target.flag("_CUDABLOAT_HAS_POST_BUILD")
        else:
            self._has_companion = plan["is_expected"] and not target["_CUDABLOAT_FILE"]
        companion_name = free_name(f"{self._name}_cudabloat", taken_names)
        self.checking_target = companion_name if self._has_companion else self._name
        """The CMake target whose build is sure to check this one."""
        self._budgets = "".join(f"{key}={value}\n" for key, value in budget_lines(target))
        # An edited budget must link again what has device code, and should leave the rest alone.
        self._has_token = plan["is_expected"] or had_device_code
        self._expressions = _GENERATOR_EXPRESSION.findall(self._budgets) if self._has_token else []

    def calls(
        self, scope: KeyValues, steps_of: Mapping[str, "TargetSteps"], is_covered: bool
    ) -> Iterator[str]:
        """Yield the calls that add the steps. `scope` has the variables of the directory.

        A target `is_covered` if a build of `all` checks it without its companion.
        """
        name, manifest = self._name, self._manifest
        yield cmake_call("write_request", name, manifest, self._request(scope))
        if self._expressions:
            identifiers = (f"$<MAKE_C_IDENTIFIER:{text}>" for text in self._expressions)
            yield cmake_call("set_token", name, "".join(identifiers))

        # An OBJECT library can have no POST_BUILD, so the targets that use it check it too.
        libraries = [steps_of[library] for library in self.plan["inputs"]]
        checked = [*libraries, self]
        token = "".join(steps.token for steps in checked)
        names = (steps.state_name for steps in checked)
        yield cmake_call("set_check_command", name, f"--token={token}", *names)
        if self._has_companion:
            in_all = "ON" if self.plan["is_in_all"] and not is_covered else "OFF"
            if self._is_custom:
                yield cmake_call("add_custom_companion", self.checking_target, name, in_all)
            else:
                yield cmake_call("add_companion", self.checking_target, name, in_all, self.files)
        if self.plan["is_expected"]:
            dump_folder = f"{self._path_in(self.target['BINARY_DIR'])}.dump"
            yield cmake_call("add_dump", name, self.checking_target, manifest, dump_folder)

    @property
    def files(self) -> str:
        """Return the files to measure, mostly as a generator expression."""
        kind = "OBJECTS" if self.plan["is_object_library"] else "FILE"
        return self.target["_CUDABLOAT_FILE"] or f"$<TARGET_{kind}:{self._name}>"

    @property
    def token(self) -> str:
        """Return a word for the step's command line that changes with the budgets.

        A changed command makes the build tool link again, which is how `--target foo` notices an
        edited budget. LINK_DEPENDS would not do: Ninja ignores it on static libraries.
        """
        if not self._has_token:
            return ""
        text = (self.plan["digest"] + self._budgets).encode(errors="surrogateescape")
        token, name = hashlib.sha256(text).hexdigest()[:12], self._name
        if self._expressions:
            token += f"$<TARGET_GENEX_EVAL:{name},$<TARGET_PROPERTY:{name},_CUDABLOAT_TOKEN>>"
        return token

    @property
    def _manifest(self) -> str:
        folder = self.plan["manifest_dir"] or self.target["_CUDABLOAT_MANIFEST_DIR"]
        if not folder and self.plan["is_object_library"]:
            folder = self.target["BINARY_DIR"]
        # Away from its artifact, a manifest takes the target's name, which is unique in the build.
        return f"{self._path_in(folder) if folder else self.files}.cudabloat.json"

    def _path_in(self, folder: str) -> str:
        configuration = "$<CONFIG>/" if self.plan["multi_config"] else ""
        return f"{folder}/{configuration}{self._name}"

    def _request(self, scope: KeyValues) -> str:
        """Return the text of the `.request` file, whose generator expressions CMake evaluates."""
        # The step of a build's only target must also report that the build has no device code.
        must_measure = self.plan["is_always_measured"] or self.plan["is_alone"]
        lines = [
            f"target={self._name}",
            "config=$<CONFIG>",
            f"files={self.files}",
            f"manifest={self._manifest}",
            f"must_measure={'ON' if must_measure else 'OFF'}",
        ]
        if not self.target["_CUDABLOAT_FILE"]:
            lines.append(f"objects=$<TARGET_OBJECTS:{self._name}>")
            lines.append(f"sources=$<TARGET_PROPERTY:{self._name},SOURCES>")
        if object_names := self.target["_CUDABLOAT_OBJECT_NAMES"]:
            lines.append(f"object_names={object_names}")
        lines += (f"{key}={value}" for key, value in scope.lines if key.startswith("CMAKE_"))
        # The reader requires this key. It stands last, so a file that is cut off lacks it.
        last_line = f"binary_dir={scope.name}\n"
        return "\n".join((*lines, self._budgets + last_line))


def script_call() -> str:
    """Return the call that tells CMake which script its steps run."""
    return cmake_call("set_script", SCRIPT)


def final_audit_call(
    name: str,
    build: str,
    in_all: Iterable[TargetSteps],
    covered: Container[str],
    custom_targets: Iterable[str],
) -> str:
    """Return the call that adds the final audit, which follows all the given targets.

    The audit depends on a companion's inputs, and not on its stamp. CMake would copy that stamp's
    rule into the audit's target, and go through all its dependencies for each such rule.
    """
    state = f"{build}/{STATE_FOLDER.as_posix()}"
    inputs, checking_targets = [f"{state}/{AUDIT_PLAN_FILE}"], list(custom_targets)
    for steps in in_all:
        target = steps.target.name
        checking_targets.append(target if target in covered else steps.checking_target)
        if not steps.target["_CUDABLOAT_FILE"]:
            inputs += steps.files, f"{state}/{steps.state_name}.request"
        elif not steps.target.flag("_CUDABLOAT_ALWAYS_RUN"):
            inputs.append(f"{state}/{steps.state_name}.stamp")
    return cmake_call("add_final_audit", name, ";".join(inputs), ";".join(checking_targets))
