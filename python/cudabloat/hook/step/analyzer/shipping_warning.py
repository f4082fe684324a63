"""Warns of a manifest that would ship with its artifact, such as one in an installed folder."""

import os
from pathlib import Path

from cudabloat.base.program import print_diagnostic
from cudabloat.build_tree.install_scripts import install_rules
from cudabloat.build_tree.state import SHIPPING_WARNING_MARK
from cudabloat.build_tree.target_build import TargetBuild


def warn_of_shipping(target_build: TargetBuild) -> None:
    """Warn if the target's manifest may ship, unless a step has since the last configure."""
    mark = target_build.state / SHIPPING_WARNING_MARK
    if target_build.plan["manifest_dir"] or not target_build.manifest.exists() or mark.exists():
        return
    if reason := _why_it_may_ship(target_build):
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return  # A step that runs in parallel has just warned.
        print_diagnostic(
            "warning",
            f"{target_build.manifest} {reason}; set CUDABLOAT_MANIFEST_DIR to a folder for the "
            "manifests, such as -DCUDABLOAT_MANIFEST_DIR=manifests",
        )


def _why_it_may_ship(target_build: TargetBuild) -> str | None:
    folder = Path(os.path.realpath(target_build.manifest.parent))
    if not folder.is_relative_to(target_build.build_folder.resolve()):
        return "lies outside the build folder, and may ship with your package"
    if install_rules(target_build).installs(target_build.manifest):
        return "lies in a folder that is installed"
    return None
