"""Keeps CUDABLOAT_MANIFEST_DIR and CUDABLOAT_OUTPUT_DIR free of manifests that are out of date.

A target that is renamed or removed would leave its manifest there. Several build trees may share
such a folder, so each lists in `.placed` files what it has put there, and removes only that.
"""

import json
import os
from collections.abc import Container
from pathlib import Path

from cudabloat.base.files import write_if_changed
from cudabloat.base.replacing import remove_file
from cudabloat.binary.manifest import SUFFIX
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.build_tree.tree import TREE_POINTER


def prepare_manifest_folders(target_build: TargetBuild) -> None:
    """Remove the manifests that the target has left under other names, and list the new ones."""
    manifest_dir, output_dir = target_build.plan["manifest_dir"], target_build.plan["output_dir"]
    folders = [folder for folder in (manifest_dir, output_dir) if folder]
    if not folders:
        return

    def in_folders(paths: list[Path]) -> list[Path]:
        return [path for path in paths if any(map(path.is_relative_to, folders))]

    # A folder that the variables no longer name is left alone: it may hold the old side of a diff.
    placed_file = target_build.state_file("placed")
    earlier = in_folders(_read_placed(placed_file))
    if manifest_dir:
        earlier += (file.with_name(file.name + SUFFIX) for file in target_build.files[:1])
        if target_build.plan["is_object_library"]:
            config = target_build.config if target_build.plan["multi_config"] else ""
            folder = Path(target_build.request["binary_dir"], config)
            earlier.append(folder / f"{target_build.target}{SUFFIX}")
    if stale := set(filter(Path.exists, earlier)).difference(target_build.manifests):
        for path in stale.difference(*(sibling.manifests for sibling in target_build.siblings())):
            remove_file(path)
    placed = list(map(str, in_folders(target_build.manifests)))
    write_if_changed(placed_file, json.dumps(placed).encode())

    build = target_build.plan["build"]
    if manifest_dir and not Path(manifest_dir).is_relative_to(build):
        write_if_changed(Path(manifest_dir, TREE_POINTER), os.fsencode(build))


def remove_manifests_except(state: Path, targets: Container[str]) -> None:
    """Remove the manifests that were placed for any target but these, in any configuration."""
    for placed_file in state.glob("*.placed"):
        if placed_file.stem.rpartition(".")[0] not in targets:
            for path in (*_read_placed(placed_file), placed_file):
                remove_file(path)


def _read_placed(placed_file: Path) -> list[Path]:
    try:
        return list(map(Path, json.loads(placed_file.read_bytes())))
    except (FileNotFoundError, TypeError, ValueError):
        return []
