# Finding and calling the Python package. find_package(Python) would change the user's variables.

# Check the interpreter, remember it, and set <out_metrics> to the metrics that it knows.
function(_cudabloat_find_python out_metrics)
  get_filename_component(module "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" DIRECTORY)
  _cudabloat_choose_python(python "${module}")
  set_property(GLOBAL PROPERTY _CUDABLOAT_PYTHON "${python}")

  # The number changes with the files and the arguments that pass between this module and Python.
  _cudabloat_call(metrics errors probe 2)
  if(NOT errors STREQUAL "")
    string(REGEX MATCH "[^\n]+$" cause "${errors}")
    get_filename_component(checkout "${module}" DIRECTORY)
    set(requirement "cudabloat")
    if(EXISTS "${checkout}/pyproject.toml")
      set(requirement "\"${checkout}\"")
    endif()
    message(FATAL_ERROR
      "CudaBloat cannot run its Python package:\n"
      " ${python}: ${cause}\n"
      "Install it for Python 3.10 or later:\n"
      " \"${python}\" -m pip install ${requirement}\n"
      "Or name an interpreter that has it, or build without CudaBloat:\n"
      " -DCUDABLOAT_PYTHON=<python>\n"
      " -DCUDABLOAT_MODE=off")
  endif()
  set(${out_metrics} "${metrics}" PARENT_SCOPE)
endfunction()

# The choice is not cached: an isolated build has another environment each time.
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
    set(owner "")
    if(module MATCHES "^(.*)/[Ll]ib(64)?/(python[^/]*)?/?[a-z]+-packages/cudabloat/cmake$")
      set(owner "${CMAKE_MATCH_1}/bin" "${CMAKE_MATCH_1}/Scripts" "${CMAKE_MATCH_1}")
      list(PREPEND names ${CMAKE_MATCH_3})
    endif()
    find_program(_cudabloat_python NAMES ${names} NAMES_PER_DIR PATHS ${owner} ENV PATH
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
function(_cudabloat_command out)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  set(${out} "${python}" -m cudabloat.hook ${ARGN} PARENT_SCOPE)
endfunction()

# Run a verb now. <out_lines> lists what it printed, and <out_errors> is empty if it succeeded.
function(_cudabloat_call out_lines out_errors)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_command(command ${ARGN})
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
  string(REPLACE "\n" ";" lines "${output}")
  set(${out_lines} "${lines}" PARENT_SCOPE)
  set(${out_errors} "${errors}" PARENT_SCOPE)
endfunction()
