# Giving targets a POST_BUILD step, before it is known which of them have device code.
#
# CMake takes POST_BUILD only in a target's own directory, and cannot defer a call into a directory
# that it has left. Overriding add_library() recurses as soon as another module does the same, and
# linker launchers skip static libraries. So, as CMake leaves each directory, its targets get a
# step whose command is read from a property, and the end of the top directory fills that in. An
# empty command costs nothing. The step runs after the user's own, and so sees a stripped file as
# it ships.

function(_cudabloat_attach_to_directories)
  variable_watch(CMAKE_CURRENT_LIST_DIR _cudabloat_on_list_dir)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _cudabloat_after_other_calls 0)
endfunction()

# CMake restores this variable as it leaves a directory, after the directory's deferred calls. The
# stack then holds one file, which is no longer the current one. That is not documented, so a
# target that it misses is still checked by its companion (see steps.cmake).
function(_cudabloat_on_list_dir variable access value current_file stack)
  if(access STREQUAL "MODIFIED_ACCESS" AND NOT stack MATCHES ";" AND NOT stack STREQUAL current_file)
    _cudabloat_leave_directory()
  endif()
endfunction()

function(_cudabloat_after_other_calls round)
  # The user's deferred calls may add targets. The bound is for a module that waits as we do.
  cmake_language(DEFER GET_CALL_IDS waiting)
  if(waiting AND round LESS 16)
    math(EXPR round "${round} + 1")
    cmake_language(EVAL CODE "cmake_language(DEFER CALL _cudabloat_after_other_calls ${round})")
  else()
    _cudabloat_attach_to_targets()
    _cudabloat_add_steps()
  endif()
endfunction()

function(_cudabloat_leave_directory)
  # The top directory is left when all steps have been added.
  get_directory_property(parent PARENT_DIRECTORY)
  if(NOT parent STREQUAL "")
    _cudabloat_attach_to_targets()
    _cudabloat_describe_present_directory()
  endif()
endfunction()

function(_cudabloat_attach_to_targets)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    get_property(attached TARGET ${target} PROPERTY _CUDABLOAT_ATTACHED)
    # CMake drops no dependency on a static library that has a POST_BUILD, even an empty one.
    get_property(optimized TARGET ${target} PROPERTY OPTIMIZE_DEPENDENCIES)
    if(NOT attached AND (type MATCHES "^(EXECUTABLE|(SHARED|MODULE)_LIBRARY)$"
                         OR (type STREQUAL "STATIC_LIBRARY" AND NOT optimized)))
      set_property(TARGET ${target} PROPERTY _CUDABLOAT_ATTACHED ON)
      add_custom_command(
        TARGET ${target} POST_BUILD
        COMMAND "$<TARGET_GENEX_EVAL:${target},$<TARGET_PROPERTY:${target},_CUDABLOAT_COMMAND>>"
        WORKING_DIRECTORY "${state}"
        COMMAND_EXPAND_LISTS VERBATIM)
    endif()
  endforeach()
endfunction()
