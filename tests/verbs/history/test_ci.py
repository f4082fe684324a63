"""The steps of examples/ci, against remotes on disk and a stand-in for the services' comments."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from support import ROOT, comments, released
from support.cli import output, records, refusal
from support.comments import ACCOUNT, READER, WRITER
from support.programs import required
from support.project import BUDGET
from support.repositories import REF, commit, git, manifest, record
from support.toolchain import NVCC

CI = ROOT / "examples/ci"
ACTION, WORKFLOW, RECIPE = (
    yaml.safe_load((CI / f"{name}.yml").read_text()) for name in ("action", "github", "gitlab")
)
# A branch may have such a name, and must not be run.
BASE = "release/$(touch${IFS}ran)"
MARKER = "<!-- cudabloat: -->"


class Service:
    """Each job gets a shallow, detached clone, in which a manifest stands for the build."""

    def __init__(self, folder, origin, server):
        self.folder, self.origin, self.server = folder, origin, server
        self.url, self.thread = server.url, server.comments
        self.variables = {}
        self.after_checkout = lambda: None
        self.programs = folder.with_name("programs")
        self.programs.mkdir()
        self.replace("sleep", "")

    def replace(self, program, script):
        (self.programs / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / program).chmod(0o755)

    def break_git(self, verb, times):
        """Let git fail as it does on a 502, the first `times` that it is called with this verb."""
        calls = shlex.quote(str(self.folder.with_name(f"{verb}.calls")))
        failure = "echo 'fatal: https://secret@forge.invalid returned error: 502' >&2; exit 128"
        self.replace(
            "git",
            f"""case " $* " in *" {verb} "*)
                echo >>{calls}; if [ "$(wc -l <{calls})" -le {times} ]; then {failure}; fi
            esac
            exec {shlex.quote(shutil.which("git"))} "$@" """,
        )

    def github(self, branch, base="", growth=0, token=WRITER, **inputs):
        given = {name: declared["default"] for name, declared in ACTION["inputs"].items()}
        given |= {"build": "build", "token": token, **inputs}
        context = {f"inputs.{name}": value for name, value in given.items()}
        context["github.event.pull_request.base.ref"] = base
        context["github.event.pull_request.number"] = "7" if base else ""
        step = ACTION["runs"]["steps"][-1]
        variables = {name: context[text.strip("${ }")] for name, text in step["env"].items()}
        variables |= {
            "GITHUB_ACTION_PATH": str(CI),
            "GITHUB_API_URL": self.url,
            "GITHUB_EVENT_NAME": "pull_request" if base else "push",
            "GITHUB_REPOSITORY": "team/solver",
            "GITHUB_WORKSPACE": str(self.folder),
            "GITHUB_STEP_SUMMARY": str(self.folder.with_name("summary.md")),
        }
        return self._run(step["run"], self.origin, branch, growth, variables)

    def gitlab(
        self, branch, base="", growth=0, token=WRITER, fork=None, packages="", scheme="https"
    ):
        variables = RECIPE["cuda-size"]["variables"] | {
            "SIZE_SOURCE": str(ROOT),
            "SIZE_AGAINST": "false",
            "SIZE_TOKEN": token,
            "SIZE_PACKAGES": packages,
            "GITLAB_CI": "true",
            "CI_API_V4_URL": self.url,
            "CI_PROJECT_ID": "2" if fork else "1",
            "CI_PROJECT_DIR": str(self.folder),
            # git turns the address for pushing into the remote on disk.
            "CI_PROJECT_URL": f"{scheme}://gitlab.invalid/origin",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{self.origin.parent.as_uri()}/.insteadOf",
            "GIT_CONFIG_VALUE_0": f"{scheme}://oauth2:{WRITER}@gitlab.invalid/",
        }
        if base:
            variables |= {
                "CI_MERGE_REQUEST_IID": "7",
                "CI_MERGE_REQUEST_PROJECT_ID": "1",
                "CI_MERGE_REQUEST_PROJECT_URL": self.origin.as_uri().removesuffix(".git"),
                "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": base,
            }
        script = RECIPE["cuda-size"]["script"][-1]
        return self._run(script, fork or self.origin, branch, growth, variables)

    def _run(self, script, remote, branch, growth, variables):
        git("push", "--quiet", remote, branch)
        shutil.rmtree(self.folder, ignore_errors=True)
        git("clone", "--quiet", "--depth=1", f"--branch={branch}", remote.as_uri(), self.folder)
        git("-C", self.folder, "checkout", "--quiet", "--detach")
        manifest(self.folder / "build/kernels.cudabloat.json", growth)
        self.after_checkout()
        folders = self.programs, Path(sys.executable).parent, os.environ["PATH"]
        path = os.pathsep.join(map(str, folders))
        variables = {**os.environ, "PATH": path, "no_proxy": "*", **variables, **self.variables}
        command = [required("bash"), "-eo", "pipefail", "-c", script]
        result = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True)
        assert not (self.folder / "ran").exists()
        self.log, self.errors = result.stdout.decode(), result.stderr.decode()
        sys.stderr.write(self.errors)
        return result.returncode


@pytest.fixture
def service(tmp_path, origin):
    """The project is on the branch `topic`, two commits after BASE. It may grow by 1,000 B."""
    cap = records("report", manifest(tmp_path / "m.json"), "--by=target")[0]["file_size"]
    Path("pyproject.toml").write_text(f"{BUDGET}max.file_size = {int(cap) + 1000}")
    git("add", ".")
    git("checkout", "--quiet", "-b", BASE)
    commit()
    git("push", "--quiet", "origin", BASE)
    git("checkout", "--quiet", "-b", "topic")
    commit()
    commit()
    with comments.serving() as server:
        yield Service(tmp_path / "job", origin, server)


@pytest.mark.parametrize("name", ["github", "gitlab"])
def test_adopt_record_and_keep_one_comment(service, name):
    job = getattr(service, name)
    others = [("someone", f"{MARKER} pasted"), *[(ACCOUNT, f"Another bot on {MARKER}")] * 120]
    service.thread += others
    assert job("topic", BASE) == 0
    assert "There is nothing to compare with" in service.thread[-1][1]
    assert not git("-C", service.origin, "for-each-ref", REF)

    assert job(BASE) == 0
    assert job("topic", BASE, growth=2048) == 1
    assert service.thread[:-1] == others
    assert "### CUDA size\n\n**CUDA budgets: over budget**" in service.thread[-1][1]
    assert "+2,048 B" in service.thread[-1][1]
    assert f"is the record of {git('rev-parse', BASE)[:10]}" in service.thread[-1][1]


def test_a_fork_is_compared_and_checked_without_a_comment(service, tmp_path, capfd):
    git("checkout", "--quiet", BASE)
    record(tmp_path, "--push")
    assert service.github("topic", BASE, growth=128, token=READER) == 0
    assert "+128 B" in (tmp_path / "summary.md").read_text()
    git("init", "--quiet", "--bare", tmp_path / "fork.git")
    assert service.gitlab("topic", BASE, growth=2048, token="", fork=tmp_path / "fork.git") == 1
    assert "error: kernels: file_size" in capfd.readouterr().err
    assert service.thread == []


def test_a_bad_token_fails_the_job_after_the_check(service, capfd):
    assert service.github("topic", BASE, token="expired") == 2
    assert "cannot write the comment: HTTP 401: Bad credentials" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("growth", "status"), [(0, 0), pytest.param(2048, 1, marks=pytest.mark.matrix)]
)
def test_the_verdict_decides_if_nothing_can_be_fetched(service, growth, status):
    service.break_git("fetch", times=99)
    assert service.github("topic", BASE, growth=growth) == status
    assert "could not be fetched" in service.thread[-1][1]
    assert "https://forge.invalid returned error: 502" in service.thread[-1][1]


@pytest.mark.parametrize(
    ("growth", "status"), [(0, 2), pytest.param(2048, 1, marks=pytest.mark.matrix)]
)
def test_a_record_out_of_reach_is_no_pass_and_hides_no_cap(service, growth, status):
    service.break_git("fetch", times=99)
    assert service.github("topic", growth=growth, against="true") == status
    assert "returned error: 502" in service.errors


@pytest.mark.matrix
def test_a_damaged_record_hides_no_cap(service, tmp_path):
    git("checkout", "--quiet", BASE)
    record(tmp_path)
    paths = git("ls-tree", "-r", "--name-only", REF).split()
    (path,) = (path for path in paths if path.endswith("artifact.json"))
    head = f"commit {REF}\ncommitter T <t@localhost> 0 +0000\ndata 0\nfrom {REF}^0\n"
    git("fast-import", "--quiet", stdin=f"{head}D {path}\n")
    output("history", "--push")
    assert service.github("topic", growth=2048, against="true") == 1


def test_a_remote_that_fails_once_is_tried_again(service):
    service.break_git("ls-remote", times=1)
    assert service.gitlab(BASE, scheme="http") == 0
    service.break_git("fetch", times=1)
    assert service.github("topic", BASE, growth=128) == 0
    assert "+128 B" in service.thread[-1][1]


@pytest.mark.matrix
def test_a_record_that_is_refused_fails_the_job_after_the_check(service):
    git("-C", service.origin, "config", "receive.hideRefs", "refs/cudabloat")
    assert service.github(BASE) == 2
    assert "1 budget met" in service.log
    assert "remote rejected" in service.errors


@pytest.mark.matrix
def test_a_checkout_without_a_repository_is_checked(service):
    """That is what actions/checkout leaves in a container without git."""
    service.after_checkout = lambda: shutil.rmtree(service.folder / ".git")
    service.variables["GITHUB_STEP_SUMMARY"] = str(service.folder / "missing/summary.md")
    assert service.github("topic", BASE, growth=2048) == 1
    assert "not a git repository" in service.thread[-1][1]


@pytest.mark.parametrize("name", ["github", pytest.param("gitlab", marks=pytest.mark.matrix)])
def test_in_a_container_only_the_workspace_is_trusted(service, name, tmp_path):
    settings = tmp_path / "gitconfig"
    service.variables = {"GIT_CONFIG_GLOBAL": str(settings), "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    # To git, the remote on disk now belongs to another user too.
    git("config", "--file", settings, "safe.directory", service.origin)
    assert getattr(service, name)(BASE) == 0
    trusted = git("config", "--file", settings, "--get-all", "safe.directory").splitlines()
    assert trusted == [str(service.origin), str(service.folder)]


@pytest.mark.matrix
def test_outside_a_container_no_setting_is_changed(service, tmp_path):
    service.variables["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
    assert service.github("topic", BASE) == 0
    assert not (tmp_path / "gitconfig").exists()


@pytest.mark.matrix
@pytest.mark.download
def test_the_jobs_run_with_the_oldest_git(service):
    oldest = released.conda_environment("git=2.25.0") / "bin/git"
    service.replace("git", f'exec {shlex.quote(str(oldest))} "$@"')
    assert service.github(BASE) == 0
    commit_budgets("growth.code_size = 0")
    assert service.github("topic", BASE, growth=128, against="true") == 1
    assert "+128 B" in service.thread[-1][1]
    assert service.github("topic", BASE) == 2
    assert "git apply" in service.log


def test_a_matrix_is_judged_against_its_own_records(service, tmp_path):
    git("checkout", "--quiet", BASE)
    record(tmp_path, "--label=arm", growth=512)
    record(tmp_path, "--label=x86")
    output("history", "--push")
    git("checkout", "--quiet", "topic")
    Path("pyproject.toml").write_text(f"{BUDGET}growth.code_size = 0")
    git("add", ".")
    commit()
    assert service.github("topic", BASE, growth=256, label="arm", against="true") == 0
    assert service.github("topic", BASE, growth=256, label="x86", against="true") == 1
    assert [re.search(r"[-+]256 B", text)[0] for _, text in service.thread] == ["-256 B", "+256 B"]
    assert service.github("topic", BASE, growth=256, label="x 86", against="true") == 2
    # A push is judged against the commit before it.
    assert service.github("topic", growth=256, label="x86", against="true") == 1


def commit_budgets(*budgets):
    Path("pyproject.toml").write_text("".join(f"{BUDGET}{budget}\n" for budget in budgets))
    git("add", ".")
    commit()


def test_without_a_record_growth_is_not_called_met(service):
    commit_budgets("growth.code_size = 0")
    assert service.github("topic", BASE, against="true") == 0
    assert "growth is not judged" in service.thread[-1][1]
    assert "budget met" not in service.log
    assert service.github("topic", against="true") == 0
    commit_budgets("growth.code_size = 0", 'where.kernel = "misspelt"\nmax.spills = 0')
    assert service.github("topic", BASE, against="true") == 2


def test_a_trailer_in_any_commit_of_a_push_accepts_its_growth(service):
    commit_budgets("growth.code_size = 0")
    assert service.github("topic", against="true") == 0
    commit("Unroll\n\nCudabloat-Accept: it is faster")
    commit()
    assert service.github("topic", growth=256, against="true") == 0
    commit()
    assert service.github("topic", growth=512, against="true") == 1


@pytest.mark.parametrize("name", ["github", "gitlab"])
@pytest.mark.parametrize("has_baseline", [True, False])
def test_the_patch_of_a_failed_job_makes_it_pass(service, name, has_baseline, tmp_path):
    job = getattr(service, name)
    commit_budgets("growth.code_size = 0")
    if has_baseline:
        output("check", manifest(tmp_path / "m.json"), "--accept")
        commit_budgets("growth.code_size = 0")
    assert job("topic", BASE, growth=256) == (1 if has_baseline else 2)
    assert not git("-C", service.folder, "status", "--porcelain", "--", "cudabloat-baseline")

    (artifact,) = RECIPE["cuda-size"]["artifacts"]["paths"]
    assert WORKFLOW["jobs"]["size"]["steps"][-1]["with"]["path"] == artifact
    shutil.copy(service.folder / artifact, artifact)
    subprocess.run(shlex.split(re.search("git apply .*", service.log)[0]), check=True)
    commit()
    assert job("topic", BASE, growth=256) == 0


def test_no_patch_is_offered_for_a_cap(service):
    assert service.github("topic", BASE, growth=2048) == 1
    assert "git apply" not in service.log


def commit_wheel(size):
    """Put a wheel of about this size into dist/, under a cap of 10 kB."""
    Path("dist").mkdir(exist_ok=True)
    with zipfile.ZipFile("dist/solver-1.0-py3-none-linux_x86_64.whl", "w") as wheel:
        wheel.writestr("solver/weights", bytes(size))
    git("add", "--force", "dist")
    commit_budgets(
        'target = "kernels"\nmax.file_size = "1 GB"', 'target = "*.whl"\nmax.file_size = "10 kB"'
    )


@pytest.mark.parametrize("name", ["github", "gitlab"])
def test_a_wheel_over_its_cap_fails_the_job_and_the_build_is_still_recorded(service, name):
    job = getattr(service, name)
    commit_wheel(20_000)
    assert job("topic", packages="dist") == 1
    assert git("-C", service.origin, "for-each-ref", REF)


def test_a_job_that_makes_only_packages(service, tmp_path):
    commit_wheel(1000)
    assert service.github("topic", BASE, build="", packages="dist") == 0
    assert "solver-1.0" in (tmp_path / "summary.md").read_text()
    assert service.github("topic", BASE, build="", packages="wheelhouse") == 2


@pytest.mark.programs
def test_the_action_installs_its_own_checkout_once(tmp_path):
    """The stand-in for pip is found first, as it lies in the working directory."""
    Path("pip.py").write_text("import sys; print(sys.argv[-1])")
    later_steps = tmp_path / "variables"
    later_steps.touch()

    def install():
        variables = dict(line.split("=", 1) for line in later_steps.read_text().splitlines())
        variables |= {"GITHUB_ACTION_PATH": str(CI), "GITHUB_ENV": str(later_steps)}
        command = [required("bash"), "-c", ACTION["runs"]["steps"][0]["run"]]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    assert Path(install()).resolve() == ROOT
    assert install() == ""


def test_both_recipes_measure_growth_from_the_record():
    assert WORKFLOW["jobs"]["size"]["steps"][-2]["with"]["against"] is True
    assert RECIPE["cuda-size"]["variables"]["SIZE_AGAINST"] == "true"


def test_no_script_has_an_expression():
    steps = [*ACTION["runs"]["steps"], *WORKFLOW["jobs"]["size"]["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "")]


@pytest.mark.cmake
@pytest.mark.nvcc
@pytest.mark.matrix
def test_the_build_step_lets_a_change_over_budget_reach_the_check(project, monkeypatch):
    listing = (
        shutil.copytree(ROOT / "examples/cmake", project, dirs_exist_ok=True) / "CMakeLists.txt"
    )
    listing.write_text(listing.read_text().replace("GEMM_TILE 4", "GEMM_TILE 12"))
    monkeypatch.setenv("CUDACXX", str(NVCC))
    monkeypatch.setenv("CUDAARCHS", "90-real")
    (build,) = (
        step["run"] for step in WORKFLOW["jobs"]["size"]["steps"] if step.get("name") == "Build"
    )
    assert build.splitlines() == RECIPE["cuda-size"]["script"][:2]
    subprocess.run(["bash", "-ec", build], check=True)
    git("add", "CMakeLists.txt")
    commit()
    variables = {**os.environ, "SIZE_BUILD": "build", "SIZE_PUSH_TO": "."}
    assert subprocess.run(["bash", CI / "size.sh"], env=variables).returncode == 1
    assert int(records("history", "--show=spills")[0]["spills"]) > 0
    (project / "gemm.cu").touch()
    assert "kernels is out of date: gemm.cu is newer" in refusal("history", "--record=build")


@pytest.mark.programs
def test_actionlint_and_shellcheck(project):
    """actionlint reads an action only through a workflow that uses it from its own repository."""
    shellcheck = required("shellcheck")
    lint = [required("actionlint"), f"-shellcheck={shellcheck}"]
    shutil.copytree(CI, project / "ci")
    workflow = project / ".github/workflows/size.yml"
    workflow.parent.mkdir(parents=True)
    text = (CI / "github.yml").read_text()
    local = text.replace("OWNER/cudabloat/examples/ci@COMMIT", "./ci")
    for content, status in ((text, 0), (local, 0), (local.replace("build: build", "typo: x"), 1)):
        workflow.write_text(content)
        assert subprocess.run(lint).returncode == status

    scripts = [step["run"] for step in ACTION["runs"]["steps"]]
    scripts += (path.read_text() for path in CI.glob("*.sh"))
    for script in (*scripts, RECIPE["cuda-size"]["script"][-1]):
        subprocess.run([shellcheck, "--shell=bash", "-"], input=script, text=True, check=True)
