# `./dev generate` makes docs/reference/cmake.md from this comment and those of the commands, so
# their links start at that folder.

#[=======================================================================[.rst:
The CMake module
----------------

Measure every CUDA target of this project after it links, and fail the build
when one is over budget.

.. code-block:: cmake

  project(solver LANGUAGES CXX CUDA)
  include(CudaBloat)

Each target whose file holds device code gets a `manifest <manifest.md>`_ and
one line in the build's output, and :command:`cudabloat_add_file` adds any other
file.  Budgets come from the project's `pyproject.toml <toml.md>`_, from target
properties, and from :command:`cudabloat_budget`.  `The build <build.md>`_ tells
how to find the module, and which targets it measures.

Variables
^^^^^^^^^

``CUDABLOAT_MODE``
  ``error``, ``maintainer``, ``warn`` or ``off``.  It overrides the
  `mode <modes.md>`_ of the TOML file.  Set it before the include.

``CUDABLOAT_CONFIG``
  The TOML file to read in place of the project's ``pyproject.toml``.  Set it
  before the include.  A relative path starts at the project that sets the
  variable, or at the top source folder if it comes from the cache.  It is an
  error if neither the file nor the CMake code has a budget.

``CUDABLOAT_MANIFEST_DIR``
  A folder in which each manifest lies as ``<target>.cudabloat.json``, and no
  longer beside its artifact.  That keeps manifests
  `out of a package <shipping.md#keeping-manifests-out-of-a-package>`_.  A
  relative path starts at the top build folder, and multi-config generators add
  a folder for each configuration.  Give each build tree its own.

``CUDABLOAT_OUTPUT_DIR``
  A folder that gets a copy of each manifest.  Use it where the build folder is
  temporary.  A relative path starts at the top source folder, and multi-config
  generators add a folder for each configuration.

  When a target is renamed or removed, a build tree deletes its own copy.  It
  leaves the copies of other trees, so empty the folder before you build in a
  new one.

``CUDABLOAT_PYTHON``
  The Python interpreter that has the ``cudabloat`` package.  Without it, the
  module takes the first of these: scikit-build-core's own interpreter, that of
  the environment which holds the module, and ``python3`` on ``PATH``.

``CUDABLOAT_MAX_<METRIC>``
  Initializes the target property of the same name.  It counts as one budget for
  all the targets that it reaches.  Before CMake 3.23, and for a target made
  before the include, the value at the end of the target's directory applies.

Result variables
^^^^^^^^^^^^^^^^

``CudaBloat_PYTHON_EXECUTABLE``
  The interpreter that was chosen, for tests and commands of your own.  It is
  empty while no project is checked.

Environment variables
^^^^^^^^^^^^^^^^^^^^^

``CUDABLOAT_MODE``
  The `mode <modes.md#which-mode-applies>`_, where the CMake variable is not
  set.  It is read when CMake configures.

``CUDABLOAT_JOBS``
  The most worker processes that each step may start.  Only a target with over
  64 MiB of unpacked device code starts any.  Where it is not set, a step may
  use every core, so the steps of one build tree run their workers in turns.

Target properties
^^^^^^^^^^^^^^^^^

``CUDABLOAT``
  ``ON`` measures the target even if its file holds no device code, and ``OFF``
  never measures it.  ``OFF`` is an error on a target with a budget of its own,
  and so is ``ON`` on a custom target without a file.

``CUDABLOAT_MAX_<METRIC>``
  An upper bound on any `metric <metrics.md#metrics>`_, for the whole target.
  The metric ``op.DFMA`` is spelled ``CUDABLOAT_MAX_OP_DFMA``.  Generator
  expressions work, and an empty value sets no bound.

  .. code-block:: cmake

    set_target_properties(kernels PROPERTIES
      CUDABLOAT_MAX_FILE_SIZE "$<$<CONFIG:Release>:40 MiB>"
      CUDABLOAT_MAX_SPILLS 0)

  A misspelt name is an error if it is that of a variable, or stands in a
  ``CMakeLists.txt``.  In an included file it goes unnoticed, since CMake cannot
  list a target's properties.

``CUDABLOAT_DUMP_OPTIONS``
  Further arguments for the target's `dump <sass.md#dump>`_, such as
  ``--lines;--cfg;dot``.

Targets
^^^^^^^

``<target>_dump``
  Builds and checks the target, and `dumps <sass.md#dump>`_ its SASS and PTX to
  ``<target>.dump`` in its build folder.  If you have a target of that name,
  yours is kept.

``<target>_accept``
  Makes the target's last manifest its `baseline <baselines.md>`_, and builds
  nothing.  Each target that a ``growth`` budget covers has one.  If you have a
  target of that name, yours is kept.

``cudabloat_accept``
  Does what ``<target>_accept`` does, for all targets.

``cudabloat_report``
  Writes ``cudabloat.html``, `a page <browse.md>`_ for the last manifests of all
  targets, and builds nothing.

``<target>_cudabloat``
  Checks a target that `cannot be checked <build.md#what-a-build-runs>`_ in a
  ``POST_BUILD`` step, such as an OBJECT library.

``cudabloat_patterns``
  Runs at the end of ``all``, and reports the budgets that have
  `found nothing <build.md#budgets-for-several-targets>`_ in any target.

Commands
^^^^^^^^
#]=======================================================================]

include("${CMAKE_CURRENT_LIST_DIR}/detail/obstacles.cmake")
_cudabloat_obstacle_to_start(_cudabloat_obstacle)
if(_cudabloat_obstacle)
  include("${CMAKE_CURRENT_LIST_DIR}/detail/stand_in.cmake")
  unset(_cudabloat_obstacle)
  return()
endif()
unset(_cudabloat_obstacle)

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...4.5)

if(NOT COMMAND _cudabloat_include)
  include("${CMAKE_CURRENT_LIST_DIR}/detail/add_file.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/budgets.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/config_file.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/describe.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/foreign.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/from_source.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/mode.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/packagers.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/parent_projects.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/paths.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/post_build.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/python.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/scikit_build.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/start.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/steps.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/detail/toml.cmake")
endif()
_cudabloat_include(_cudabloat_not_found)
if(NOT _cudabloat_not_found STREQUAL "")
  set(CudaBloat_FOUND FALSE)
  set(CudaBloat_NOT_FOUND_MESSAGE "${_cudabloat_not_found}")
endif()
unset(_cudabloat_not_found)
get_property(CudaBloat_PYTHON_EXECUTABLE GLOBAL PROPERTY _CUDABLOAT_PYTHON)

cmake_policy(POP)
