#!/usr/bin/env bash
# What a CI job does once it has built: record or compare, and then check. docs/ci.md lists the
# variables that it reads. If the record, the diff or the comment fails, the check still runs.
set -euo pipefail

build=${SIZE_BUILD:?names the build tree}
label=${SIZE_LABEL:-}
base=${SIZE_BASE:-}
upstream=${SIZE_FETCH_FROM:-origin}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

# Sets `past` to the input for the record of the merge base with $1, if there is one.
find_record() {
  local commit rows
  past=
  commit=$(git rev-parse --quiet --verify "$1") || return 0
  commit=$(git merge-base HEAD "$commit")
  rows=$(cudabloat history "$commit" --fetch="$upstream" --build="$label" --last=1 --format=csv)
  # The first line is the header.
  if [[ $rows == *$'\n'* ]]; then past=rev:$1${label:+:$label}; fi
}

deepen() {
  if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
    git fetch --quiet --no-tags --no-recurse-submodules --unshallow origin "$(git rev-parse HEAD)"
  fi
}

compare() {
  if [ -z "$past" ]; then
    echo "The base has no record yet, so there is nothing to compare with."
    echo
    cudabloat report --by=target --show=file_size,device_size,kernels --format=markdown -- "$build"
  else
    cudabloat diff --format=markdown -- "$past" "$build"
  fi
}

past=
if [ -n "$base" ]; then
  deepen
  git fetch --quiet --no-tags --no-recurse-submodules -- "$upstream" \
    "+refs/heads/$base:refs/remotes/origin/$base"
  find_record "origin/$base"
  compare >"$scratch/size.md" 2>"$scratch/notes" || status=$?
  # Indented, the notes and errors stay text.
  { echo; sed 's/^/    /' "$scratch/notes"; } >>"$scratch/size.md"
  cat "$scratch/size.md"
  cat "$scratch/size.md" >>"${SIZE_SUMMARY:-/dev/null}"
  python3 "$(dirname "$0")/comment.py" "$scratch/size.md" || status=$?
else
  if [ -n "${SIZE_PUSH_TO:-}" ]; then
    cudabloat history --fetch="$SIZE_PUSH_TO" --record="$build" --label="$label" \
      --push="$SIZE_PUSH_TO" || status=$?
  fi
  if [ "${SIZE_AGAINST:-}" = true ]; then
    deepen
    find_record HEAD~1
  fi
fi

if [ "${SIZE_AGAINST:-}" = true ]; then
  # Before the first record nothing can have grown, and the other bounds still hold.
  [ -n "$past" ] || echo "There is no record yet, so growth is not judged."
  cudabloat check --against="${past:-$build}" -- "$build"
else
  cudabloat check -- "$build"
fi
exit "$status"
