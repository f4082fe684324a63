"""The manual names all that there is, and its examples run."""

import doctest
import inspect
import re
import shlex
import sys
import typing
import zipfile
from pathlib import Path

import pytest
import tomli

import cudabloat as api
from cudabloat.cli import VERBS
from cudabloat.verbs.check.budgets import config
from generate_reference import REFERENCE, generated
from reference_pages import cmake, markdown, python
from support import REPORTS, ROOT, jit_caches, released, samples
from support.cli import cudabloat, output
from support.project import BUDGET, Project, kernel
from support.toolchain import compiled, gencode, run, source

PAGES = {path: path.read_text() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}
MANUAL = "\n".join(PAGES.values())
SIDES = {"old": "mended", "new": "planted"}
TRACES = {f"{side}.sqlite": REPORTS / f"{program}.sqlite" for side, program in SIDES.items()}
SOURCES = [ROOT / "examples" / name for name in ("cmake/gemm.cu", "sass/kernels.cu")]


def blocks(language):
    """Return the code of one language. The tutorial has its own project, and its own test."""
    pages = (text for page, text in PAGES.items() if page.name != "tutorial.md")
    return re.findall(rf"```{language}\n(.*?)```", "\n".join(pages), re.DOTALL)


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run ./dev generate"


def test_a_public_name_without_a_task_fails_the_generation(monkeypatch):
    monkeypatch.setitem(python.TASKS, "Open and query", "load Library")
    with pytest.raises(AssertionError, match=r"\['Node'\]"):
        python.page()


@pytest.mark.parametrize("rst", [".. note::\n\n  Text.\n", "See :variable:`NAME`.\n"])
def test_unknown_markup_in_the_module_fails_the_generation(rst):
    with pytest.raises(AssertionError, match="unknown markup"):
        list(cmake.markdown_blocks(rst))


def test_the_annotations_of_the_public_functions_can_be_evaluated():
    methods = api.Library.query, api.Library.kernel, api.Library.kernels, api.sass.Listing.find
    for function in (*filter(inspect.isfunction, python.public_names().values()), *methods):
        assert "return" in typing.get_type_hints(function)


def test_the_index_lists_every_page_of_the_reference():
    listed = re.findall(r"\]\((\w+\.md)\)", PAGES[REFERENCE / "README.md"])
    assert {*listed, "README.md"} == {path.name for path in REFERENCE.glob("*.md")}


def test_a_blank_line_follows_every_table():
    """Without one, the next paragraph is shown as rows of the table."""
    prose = re.sub(r"```.*?```", "", MANUAL, flags=re.DOTALL)
    assert re.findall(r"^ *\|.*\|\n *([^|\s].*)", prose, re.MULTILINE) == []


def test_the_examples_of_the_reference_run(library, nvdisasm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [library, samples.cubin(), samples.object_file("first"), samples.object_file("second")]
    links = {"app": samples.workload(), "run.sqlite": REPORTS / "workload.sqlite", **TRACES}
    for name, target in (links | {path.name: path for path in files}).items():
        Path(name).symlink_to(target)
    runner, names = doctest.DocTestRunner(), {"cudabloat": api, "Path": Path}
    for example in blocks("pycon"):
        runner.run(doctest.DocTestParser().get_doctest(example, names, "python.md", None, 0))
    assert runner.failures == 0
    assert runner.tries > 20


def test_no_example_of_diff_names_one_file_twice():
    commands = re.findall(r"^(?:\$ )?cudabloat diff (\S+) (\S+)", MANUAL, re.MULTILINE)
    calls = re.findall(r'cudabloat\.diff\("(.*?)", "(.*?)"', MANUAL)
    assert commands
    assert calls
    assert [old for old, new in (*commands, *calls) if old == new] == []


def test_every_name_is_documented():
    flags = {flag for verb in VERBS for flag in re.findall(r"--[a-z-]+", output(verb, "--help"))}
    names = {*flags, *(f"cudabloat {verb}" for verb in VERBS)}
    missing = {name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", MANUAL)}
    assert missing <= {"--help", "--version", "cudabloat report"}


def test_the_architecture_page_names_every_part():
    parts = (
        path.stem
        for path in (ROOT / "python/cudabloat").glob("[a-z]*")
        if "." not in path.name or path.suffix == ".py"
    )
    text = PAGES[ROOT / "docs/architecture.md"]
    assert not [part for part in parts if not re.search(rf"\b{part}\b", text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    text = re.sub(r"```.*?```", "", PAGES[page], flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in map(markdown.anchor, headings)


def test_budgets_in_the_manual_are_valid(tmp_path):
    examples = [text for text in blocks("toml") if "cudabloat" in tomli.loads(text).get("tool", {})]
    assert examples
    for text in examples:
        (tmp_path / "a.toml").write_text(text)
        assert config.read_config(tmp_path / "a.toml", "a.toml", "a.toml").budgets


def earlier_library():
    """Build the manual's library as it was before `gemm` began to add to its result."""
    gemm, others = SOURCES
    text = gemm.read_text().replace("] += sum[", "] = sum[")
    options = ("-shared", "-Xcompiler=-fPIC", "-lineinfo", "-DGEMM_TILE=4", f"-I{gemm.parent}")
    sources = source(gemm.name, text), source(others.name, others.read_text())
    return compiled("libkernels.so", *options, *gencode("sm_90", "compute_90"), *sources)


def changes_between(old, new):
    """List the kernels in which two builds or two runs differ."""
    diff = api.diff(old, new)
    if isinstance(diff, api.RunDiff):
        return diff.changed
    return [row for row in diff.rows if row.labels["kernel"] and row.status == "changed"]


@pytest.fixture
def sandbox(tmp_path, shared_folder, monkeypatch, nvdisasm):
    """Make a project as the manual imagines it, with every file that its commands name."""
    project = Project(tmp_path, shared_folder / "detected")
    project.build_dir = project.source / "build"
    code = f"add_library(kernels SHARED {' '.join(map(str, SOURCES))})\n"
    toml = f"[tool.cudabloat]\nbaseline = 'ci/baseline'\n{BUDGET}growth.device_size = '2%'\n"
    toml += f"target = '*kernels*'\n{BUDGET}target = '*.whl'\nmax.file_size = '100 MB'"
    code += "target_compile_options(kernels PRIVATE -lineinfo)\n"
    project.create(code + "add_compile_definitions(GEMM_TILE=4)", toml=toml)
    project.configure("-DCMAKE_CUDA_ARCHITECTURES=90", "-DCUDABLOAT_MODE=warn")
    project.build()
    project.build("--target", "cudabloat_accept")

    monkeypatch.chdir(project.source)
    run("git", "init")
    library, earlier = project.find("libkernels.so"), earlier_library()
    links = {
        **dict.fromkeys(("libkernels.so", "new/libkernels.so"), library),
        **dict.fromkeys(("old/libkernels.so", "base/build/libkernels.so"), earlier),
        "head/build": project.build_dir,
        **{f"run.{kind}": REPORTS / f"workload.{kind}" for kind in ("sqlite", "ncu-rep")},
        "app": samples.workload(),
        **TRACES,
        **{f"{side}.ncu-repz": REPORTS / f"{run}.ncu-repz" for side, run in SIDES.items()},
        **{f"{side}/app": samples.profiled_code(run) for side, run in SIDES.items()},
        "libbitsandbytes_cuda132.so": released.library("bnb132.so"),
    }
    for name, target in links.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).symlink_to(target)
    jit_caches.triton_entry(Path("kernels"), jit_caches.matmul())
    Path("dist").mkdir()
    for name in ("solver", "solver-1.0", "solver-1.1", "dist/solver"):
        with zipfile.ZipFile(f"{name}.whl", "w") as wheel:
            wheel.write(earlier if name == "solver-1.0" else library, library.name)
    examples = re.findall(r"```toml\n(.*?)```", PAGES[ROOT / "docs/reference/check.md"], re.DOTALL)
    Path("release.toml").write_text(next(text for text in examples if "*.whl" in text))
    return project


@pytest.mark.cmake
@pytest.mark.download
@pytest.mark.ncu_report
def test_the_commands_and_the_code_in_the_manual_run(sandbox):
    lines = (line for text in blocks("console") for line in text.splitlines())
    # test_packaging.py installs the package, and what follows `--` needs a GPU.
    commands = [line[2:] for line in lines if re.match(r"\$ (?!pip |\./dev |#)(?!.* -- )", line)]
    assert len(commands) > 30
    for command in commands:
        words = shlex.split(command, comments=True)
        if words[:2] == ["cudabloat", "lint"]:
            assert cudabloat(*words[1:]).status in (0, 1)
        elif words[0] == "cudabloat" and not re.search(r">>|\*\.|\$\(", command):
            output(*words[1:])
        else:
            run("bash", "-c", command)
        if words[:2] == ["cudabloat", "diff"] and "--pair" not in words:
            assert changes_between(*words[2:4]), command

    for code in blocks("python"):
        exec(code, {})
    Path("test_manual.py").write_text(
        "".join(code for code in blocks("python") if "def test" in code)
    )
    assert "2 passed" in run(sys.executable, "-m", "pytest", "test_manual.py")

    Path("module.cu").write_text(kernel("in_module"))
    listing = Path("CMakeLists.txt")
    listing.write_text(listing.read_text() + "".join(blocks("cmake")))
    sandbox.configure(f"-DFETCHCONTENT_SOURCE_DIR_CUDABLOAT={ROOT}")
    assert "budget skipped: there is no code for sm_90a or sm_100a" in sandbox.build()


def test_troubleshooting_quotes_messages_that_exist():
    files = [*ROOT.glob("python/**/*.py"), *ROOT.glob("cmake/**/*.cmake")]
    # A long message is split into adjacent strings.
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    cells = re.findall(r"^\| (`.*?) \|", PAGES[ROOT / "docs/troubleshooting.md"], re.MULTILINE)
    quotes = [quote for cell in cells for quote in re.findall(r"`(.*?)`", cell)]
    assert len(quotes) > 25
    assert [quote for quote in quotes if quote not in source] == []
