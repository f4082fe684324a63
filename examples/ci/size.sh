#!/usr/bin/env bash
# What a CI job does once it has built: check, compare and record. docs/reference/ci.md lists the variables
# that it reads. There is no `set -e`, since nothing may keep the job from its verdict.
set -uo pipefail

packages=${SIZE_PACKAGES:-}
build=${SIZE_BUILD:-}
label=${SIZE_LABEL:-}
base=${SIZE_BASE:-}
words=${label:+label=$label}
patch=${SIZE_PATCH:-$PWD/cudabloat-baseline.patch}
upstream=${SIZE_FETCH_FROM:-origin}
workspace=${SIZE_WORKSPACE:-}
scratch=$(mktemp -d) || exit 2
trap 'rm -rf "$scratch"' EXIT
if [ -z "$build$packages" ]; then
  echo "SIZE_BUILD must name the build tree, or SIZE_PACKAGES a folder of packages" >&2
  exit 2
fi
if [[ ! ${SIZE_AGAINST:-} =~ ^(true|false|)$ ]]; then
  echo "SIZE_AGAINST must be true or false" >&2
  exit 2
fi
# No record can have such a label, so every check against one would find none.
if ! python3 -c 'import re, sys; sys.exit(not re.fullmatch(r"[\w.+-]*", sys.argv[1]))' "$label"; then
  echo "SIZE_LABEL may have only letters, digits and . _ + -" >&2
  exit 2
fi

# Nobody is there to type a password, and a server that has fallen silent must not hold the job.
export GIT_TERMINAL_PROMPT=0 GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=300

# In a container, the workspace belongs to the runner's user, and git refuses it. Before 2.38, git
# takes this setting only from a file.
if [ -n "$workspace" ] && [ -e "$workspace/.git" ] &&
  ! git -C "$workspace" rev-parse 2>/dev/null; then
  git config --global --add safe.directory "$workspace"
fi

# Copies its input to the log and to the job's summary.
show() {
  tee -a "${SIZE_SUMMARY:-/dev/null}" || true
}

# Runs a command that talks to a remote up to three times, and shows what it said last.
retry() {
  local pause
  for pause in 1 4; do
    if "$@" 2>"$scratch/attempt"; then
      cat "$scratch/attempt" >&2
      return 0
    fi
    sleep "$pause"
  done
  "$@"
}

fetch() {
  retry git fetch --quiet --no-tags --no-recurse-submodules "$@"
}

# Fetches the base and the records. Sets `recorded` to the nearest commit with a record, if there
# is one, and `past` to the input that stands for it.
find_record() {
  local is_shallow commit rows
  recorded=
  is_shallow=$(git rev-parse --is-shallow-repository) || return
  if [ "$is_shallow" = true ]; then fetch --unshallow origin "$(git rev-parse HEAD)" || return; fi
  if [ -n "$base" ]; then
    fetch -- "$upstream" "+refs/heads/$base:refs/remotes/origin/$base" || return
    if ! commit=$(git merge-base HEAD "refs/remotes/origin/$base"); then
      echo "This branch has no commit in common with its base." >&2
      return 1
    fi
  else
    commit=$(git rev-parse --quiet --verify HEAD~1)
  fi
  if [ -n "$commit" ]; then
    rows=$(retry cudabloat history "$commit" --fetch="$upstream" --build="$words" --last=1 \
      --format=csv) || return
    # The first line is the header, and the first column the commit.
    recorded=$(sed -n '2s/,.*//p' <<<"$rows")
  fi
  # A push may bring several commits, and the trailer of any of them counts.
  past=rev:${recorded:-HEAD}${words:+:$words}
  if [ -n "$base" ]; then past=rev:origin/$base${words:+:$words}; fi
}

# Does that once, and keeps what it said for the comment.
has_history() {
  if [ -z "${fetched:-}" ]; then
    fetched=true
    find_record 2>"$scratch/notes" || fetched=false
  fi
  "$fetched"
}

# Prints the verdict on the build, with what has changed since the base's record. The check that
# decides the job has run by now, so this one's status and diagnostics are not needed.
describe_build() {
  local option=--compare
  if [ "${SIZE_AGAINST:-}" = true ]; then option=--against; fi
  if has_history; then
    cudabloat check --format=markdown "$option=$past" -- "$build" 2>"$scratch/errors" \
      >"$scratch/verdict.md"
    if [ -s "$scratch/verdict.md" ]; then
      cat "$scratch/verdict.md"
      return
    fi
    cat "$scratch/errors" >>"$scratch/notes"
  fi
  if [ "$option" = --against ]; then
    printf '**CUDA budgets: could not tell whether the code has grown**\n\n'
  fi
  cudabloat check --format=markdown -- "$build" 2>/dev/null
  printf '\nThe base or its records could not be fetched or read, so nothing was compared.\n'
}

comment() {
  describe_build
  cat "$scratch/remarks.md"
  # Indented, the notes and errors stay text. No service masks a URL's token in a comment.
  echo
  sed -e 's|://[^/ ]*@|://|g' -e 's/^/    /' "$scratch/notes"
}

# Repeats the check with these options, and lists the bound of each thing that keeps it from passing.
blockers() {
  { cudabloat check --format=json "$@" -- "$build" 2>/dev/null || true; } | python3 -c '
import json, sys
result = json.loads(sys.stdin.read() or "{}")
for verdict in result.get("verdicts", ()):
    if verdict["status"] in ("failed", "unknown") and verdict["mode"] == "error":
        print(verdict["bound"])
if not result:
    print("unreadable")
elif any(problem["severity"] == "error" for problem in result["problems"]):
    print("problem")' | sort -u
}

# Writes what an accept would change, and leaves the checkout as it was.
offer_patch() (
  top=$(git rev-parse --show-toplevel) || return
  cudabloat check --accept -- "$build" >/dev/null 2>&1
  cd "$top" || return
  export GIT_INDEX_FILE=$scratch/index
  git read-tree HEAD || return
  git add --all -- '*,cuda-*' 2>/dev/null
  git diff-index --cached --patch --binary HEAD >"$scratch/patch" || return
  [ -s "$scratch/patch" ] || return
  git apply --reverse "$scratch/patch"
  cp "$scratch/patch" "$patch" || return
  cat "$patch"
  cat >>"$scratch/remarks.md" <<END

To accept the growth without this job's toolkit, download its artifact ${patch##*/},
bring your branch up to date with its base, and commit the result of:

    git apply --index ${patch##*/}

END
  if [ -z "$base" ]; then show <"$scratch/remarks.md"; fi
)

check_with_baselines() {
  cudabloat check -- "$build"
  local checked=$?
  if [ "$checked" != 0 ] && [[ $(blockers) == *growth* ]]; then offer_patch; fi
  return "$checked"
}

check_against_record() {
  if has_history; then
    cudabloat check --against="$past" -- "$build"
    local checked=$?
    [ "$checked" = 2 ] || return "$checked"
    case $(blockers --against="$past") in
      unreadable) ;;
      growth)
        [ -z "$recorded" ] || return 2
        printf '\n%s\n' "There is no record yet, so growth is not judged, and does not fail this job." |
          tee -a "$scratch/remarks.md"
        return 0
        ;;
      *) return 2 ;;
    esac
  else
    cat "$scratch/notes" >&2
  fi
  # A record that is out of reach may well exist, so this is never a pass.
  echo "Growth cannot be judged against the record. This is the check without it:"
  cudabloat check -- "$build"
  return "$(($? == 1 ? 1 : 2))"
}

packages_checked=0 build_checked=0 status=0
touch "$scratch/remarks.md"

# Packages are neither compared nor recorded, so their verdicts are all that the summary gets.
if [ -n "$packages" ]; then
  cudabloat check --format=markdown -- "$packages" >"$scratch/packages.md" || packages_checked=$?
  if [ ! -s "$scratch/packages.md" ]; then
    echo "**CUDA budgets: could not tell, as the packages cannot be read**" >"$scratch/packages.md"
  fi
  echo >>"$scratch/packages.md"
  show <"$scratch/packages.md"
fi
[ -n "$build" ] || exit "$packages_checked"

# The check comes first, so that it waits for no service, and does not find its own build's record.
if [ "${SIZE_AGAINST:-}" = true ]; then
  check_against_record || build_checked=$?
else
  check_with_baselines || build_checked=$?
fi

if [ -n "$base" ]; then
  comment >"$scratch/build.md"
  show <"$scratch/build.md"
  # The verdict that fails the job comes first.
  if [ "$packages_checked" != 0 ]; then cp "$scratch/packages.md" "$scratch/size.md"; fi
  cat "$scratch/build.md" >>"$scratch/size.md"
  python3 "$(dirname "$0")/comment.py" "$scratch/size.md" || status=2
elif [ -n "${SIZE_PUSH_TO:-}" ]; then
  retry cudabloat history --fetch="$SIZE_PUSH_TO" &&
    cudabloat history --record="$build" --label="$label" &&
    retry cudabloat history --push="$SIZE_PUSH_TO" || status=$?
fi

checked=$((build_checked ? build_checked : packages_checked))
if [ "$checked" != 0 ]; then echo "The check of the budgets, further up, has not passed." >&2; fi
exit "$((checked ? checked : status))"
