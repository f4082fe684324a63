# Finds an interpreter that has the Python package, and runs the package's hook.
#
# find_package(Python) is not used, as it would change the user's variables.

# Find an interpreter that runs the package, and set <out_metrics> to the metrics that it knows.
# If there is none, set <out_cause> to one line that says why, and <out_remedy> to what to do.
function(_cudabloat_find_python out_metrics out_cause out_remedy)
  get_filename_component(module "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" DIRECTORY)
  get_filename_component(source "${module}" DIRECTORY)
  _cudabloat_version_of_source(version "${source}")
  _cudabloat_choose_python(python "${module}")
  if(version AND NOT CUDABLOAT_PYTHON)
    _cudabloat_probe(metrics cause "${python}" ${version})
    if(NOT cause STREQUAL "")
      _cudabloat_private_python(private cause "${source}" "${python}")
      if(cause STREQUAL "")
        _cudabloat_probe(metrics cause "${private}")
      endif()
    endif()
  else()
    _cudabloat_probe(metrics cause "${python}")
  endif()

  set(requirement "cudabloat")
  if(version)
    set(requirement "\"${source}\"")
  endif()
  string(CONCAT remedy
    "Install it for Python 3.10 or later:\n"
    " \"${python}\" -m pip install ${requirement}\n"
    "Or name an interpreter that has it:\n"
    " -DCUDABLOAT_PYTHON=<python>")
  set(${out_metrics} "${metrics}" PARENT_SCOPE)
  set(${out_cause} "${cause}" PARENT_SCOPE)
  set(${out_remedy} "${remedy}" PARENT_SCOPE)
endfunction()

# Make <python> the interpreter if it can run the package. A further argument is the version that
# the package must have.
function(_cudabloat_probe out_metrics out_cause python)
  set_property(GLOBAL PROPERTY _CUDABLOAT_PYTHON "${python}")
  # The number is PROTOCOL of `hook/__main__.py`. It changes with the files and the arguments that
  # pass between this module and Python.
  _cudabloat_run_hook(metrics errors probe 8 ${ARGN})
  set(cause "")
  if(NOT errors STREQUAL "")
    set_property(GLOBAL PROPERTY _CUDABLOAT_PYTHON "")
    string(REGEX MATCH "[^\n]+$" last_line "${errors}")
    set(cause "${python}: ${last_line}")
  endif()
  set(${out_metrics} "${metrics}" PARENT_SCOPE)
  set(${out_cause} "${cause}" PARENT_SCOPE)
endfunction()

# Set <out> to the interpreter to try. <module> is the folder of CudaBloat.cmake.
#
# The choice is not cached, as an isolated build has another environment each time.
function(_cudabloat_choose_python out module)
  if(CUDABLOAT_PYTHON)
    cmake_path(SET python "${CUDABLOAT_PYTHON}")
    if(python MATCHES "/")
      get_filename_component(python "${python}" ABSOLUTE BASE_DIR "${CMAKE_SOURCE_DIR}")
    endif()
  elseif(SKBUILD AND Python_EXECUTABLE)
    cmake_path(SET python "${Python_EXECUTABLE}")
  else()
    set(names python3 python)
    # The environment in which this module is installed comes before PATH.
    set(prefix_folders "")
    if(module MATCHES "^(.*)/[Ll]ib(64)?/(python[^/]*)?/?[a-z]+-packages/cudabloat/cmake$")
      set(prefix_folders "${CMAKE_MATCH_1}/bin" "${CMAKE_MATCH_1}/Scripts" "${CMAKE_MATCH_1}")
      list(PREPEND names ${CMAKE_MATCH_3})
    endif()
    find_program(_cudabloat_python NAMES ${names} NAMES_PER_DIR PATHS ${prefix_folders} ENV PATH
                 NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
    set(python python3)
    if(_cudabloat_python)
      set(python "${_cudabloat_python}")
    endif()
  endif()
  set(${out} "${python}" PARENT_SCOPE)
endfunction()

# Set <out> to the command for a verb of `cudabloat.hook`. It must run in the state folder, as
# `python -m` imports from the working directory first; `python -I` would break pip's isolation.
function(_cudabloat_hook_command out)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  set(${out} "${python}" -m cudabloat.hook ${ARGN} PARENT_SCOPE)
endfunction()

# Run a verb of the hook now. Set <out_output> to its output, and <out_errors> to its errors, which
# are empty if it succeeded.
function(_cudabloat_run_hook out_output out_errors)
  _cudabloat_state_folder(state)
  _cudabloat_hook_command(command ${ARGN})
  execute_process(
    COMMAND ${command}
    WORKING_DIRECTORY "${state}"
    ENCODING UTF-8
    RESULT_VARIABLE status
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_VARIABLE errors ERROR_STRIP_TRAILING_WHITESPACE)
  if(status EQUAL 0)
    if(NOT errors STREQUAL "")
      message(NOTICE "${errors}")
    endif()
    set(errors "")
  elseif(errors STREQUAL "")
    set(errors "it failed (${status})")
  endif()
  set(${out_output} "${output}" PARENT_SCOPE)
  set(${out_errors} "${errors}" PARENT_SCOPE)
endfunction()
