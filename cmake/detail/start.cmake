# Handles each include(CudaBloat). The first in a checked project starts the module for the build.

# Register the current project. If an optional find_package() should find nothing, set
# <out_not_found> to why.
function(_cudabloat_include out_not_found)
  set(${out_not_found} "" PARENT_SCOPE)
  get_property(in_try_compile GLOBAL PROPERTY IN_TRY_COMPILE)
  if(in_try_compile)
    return()
  elseif(NOT PROJECT_SOURCE_DIR)
    # Before project() is called, the current directory stands for the project.
    set(PROJECT_SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()

  _cudabloat_inspect_project(project "${CMAKE_CURRENT_SOURCE_DIR}")
  if(project_root STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    set(PROJECT_BINARY_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  _cudabloat_set_mode("${project_mode}")
  list(GET project_files -1 file)
  if(EXISTS "${file}")
    _cudabloat_watch_file("${file}")
  endif()

  if(NOT project_why STREQUAL "")
    _cudabloat_leave_unchecked("${project_why}" "configure it with -DCUDABLOAT_MODE=error")
    if(project_mode STREQUAL "foreign" AND NOT project_root STREQUAL CMAKE_SOURCE_DIR)
      cmake_language(DEFER DIRECTORY "${PROJECT_BINARY_DIR}" CALL _cudabloat_drop_dependency_bounds)
    endif()
  else()
    _cudabloat_start(cause remedy)
    if(NOT cause STREQUAL "")
      set(summary "no Python can run its package (${cause})")
      set(details "CudaBloat cannot run its Python package:\n ${cause}\n${remedy}")
      _cudabloat_leave_unchecked("${summary}" "set CUDABLOAT_PYTHON to one that can")
      if(CMAKE_FIND_PACKAGE_NAME STREQUAL "CudaBloat" AND NOT CudaBloat_FIND_REQUIRED
         AND (CudaBloat_FIND_QUIETLY OR project_mode STREQUAL "error"))
        set(${out_not_found} "${details}" PARENT_SCOPE)
      else()
        _cudabloat_cannot_check("${project_mode}" "${summary}" "${details}")
      endif()
      _cudabloat_set_mode(off)
      return()
    endif()
    set_property(GLOBAL APPEND PROPERTY _CUDABLOAT_MODES "${project_mode}")
  endif()
  set_property(GLOBAL APPEND PROPERTY _CUDABLOAT_INCLUDERS "${CMAKE_CURRENT_SOURCE_DIR}")
endfunction()

# Start the module, unless it has been started. If that fails, set <out_cause> and <out_remedy>.
function(_cudabloat_start out_cause out_remedy)
  set(${out_cause} "" PARENT_SCOPE)
  get_property(started GLOBAL PROPERTY _CUDABLOAT_STATE SET)
  if(started)
    return()
  endif()

  _cudabloat_state_folder(state)
  file(MAKE_DIRECTORY "${state}")
  _cudabloat_find_python(metrics cause remedy)
  if(NOT cause STREQUAL "")
    set(${out_cause} "${cause}" PARENT_SCOPE)
    set(${out_remedy} "${remedy}" PARENT_SCOPE)
    return()
  endif()

  file(REMOVE "${state}/off")
  set_property(GLOBAL PROPERTY _CUDABLOAT_STATE "${state}")
  _cudabloat_define_properties(${metrics})
  _cudabloat_watch_directories()
endfunction()

# Log <why> the current project is not checked. Unless another is, mark the whole tree as unchecked,
# with the <remedy> that `cudabloat check` is to advise.
function(_cudabloat_leave_unchecked why remedy)
  message(VERBOSE "CudaBloat: ${PROJECT_NAME} is not checked, as ${why}")
  get_property(started GLOBAL PROPERTY _CUDABLOAT_STATE SET)
  if(NOT started)
    _cudabloat_mark_tree_unchecked("${why}; ${remedy}")
  endif()
endfunction()

# Write the file `off`, so that `cudabloat check` does not trust what an earlier run has left.
function(_cudabloat_mark_tree_unchecked why)
  _cudabloat_state_folder(state)
  file(WRITE "${state}/off" "${why}")
endfunction()

function(_cudabloat_state_folder out)
  set(${out} "${CMAKE_BINARY_DIR}/CMakeFiles/CudaBloat" PARENT_SCOPE)
endfunction()
