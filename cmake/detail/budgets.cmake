# Defines cudabloat_budget() and the properties CUDABLOAT_MAX_<METRIC>.
#
# These budgets reach Python as lines of key=value. CMake cannot escape JSON, and such lines carry
# quotes, semicolons and Unicode intact.

#[=======================================================================[.rst:
.. command:: cudabloat_budget

  Declare a budget for one target.  The keywords mean the same as the
  `keys in TOML <toml.md#keys>`_.

  .. code-block:: text

    cudabloat_budget(<target>
      [WHEN <condition>=<pattern>...]
      [WHERE <dimension>=<pattern>...]
      [EXCEPT <dimension>=<pattern>...]
      [EACH <dimension>...]
      [MAX <metric>=<amount>...]
      [MIN <metric>=<amount>...]
      [GROWTH <metric>=<amount or percentage>...]
      [REQUIRE <instruction pattern>...]
      [FORBID <instruction pattern>...]
      [LINT <rule>...]
      [GPUS <gpu>...]
      [REASON <text>]
      [OPTIONAL])

  Patterns for one dimension are alternatives.  Values may hold generator
  expressions, and a bound that one makes empty is left out.  A value that is
  empty as it stands, as from an undefined variable, is an error.

  .. code-block:: cmake

    cudabloat_budget(kernels
      WHEN config=Release
      WHERE "kernel=*gemm*" arch=sm_90a arch=sm_100a
      EXCEPT "kernel=*reference*"
      EACH kernel arch
      MAX registers=168 "code_size=200 KiB"
      MIN launch_bounds=128
      GROWTH spills=0 code_size=2%
      REQUIRE HGMMA
      FORBID DFMA
      LINT serialized-wgmma
      GPUS sm_90 sm_100
      REASON "Three blocks must fit on an SM"
      OPTIONAL)
#]=======================================================================]
function(cudabloat_budget target)
  _cudabloat_is_checked(is_checked)
  if(NOT is_checked)
    return()
  endif()

  set(tables WHEN WHERE EXCEPT MAX MIN GROWTH)
  set(lists EACH REQUIRE FORBID LINT GPUS)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIONAL" "REASON" "${tables};${lists}")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    _cudabloat_fail("cudabloat_budget: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    _cudabloat_fail("cudabloat_budget: no value after ${arg_KEYWORDS_MISSING_VALUES}")
  endif()

  set(lines "budget=${CMAKE_CURRENT_LIST_FILE}\n")
  foreach(keyword IN LISTS tables lists ITEMS REASON)
    string(TOLOWER "${keyword}" key)
    set(bounded "")
    foreach(value IN LISTS arg_${keyword})
      if(keyword IN_LIST tables AND NOT value MATCHES "=")
        _cudabloat_fail("cudabloat_budget: ${keyword} takes <name>=<value>, not \"${value}\".")
      endif()
      # Only a generator expression may come out empty. An empty value here is most likely a
      # variable that is not defined.
      if(NOT keyword STREQUAL "REASON" AND value MATCHES "^([^=]*=)?[ \t]*$|>:>$")
        _cudabloat_fail("cudabloat_budget: a value is missing in ${keyword} \"${value}\".")
      endif()
      if(keyword MATCHES "^(MAX|MIN|GROWTH)$" AND value MATCHES "^([^=$]+)=[^$]*$")
        if(CMAKE_MATCH_1 IN_LIST bounded)
          _cudabloat_fail("cudabloat_budget: ${keyword} bounds ${CMAKE_MATCH_1} twice.")
        endif()
        list(APPEND bounded "${CMAKE_MATCH_1}")
      endif()
      string(REPLACE "\n" " " value "${value}")
      string(APPEND lines "budget.${key}=${value}\n")
    endforeach()
  endforeach()
  if(arg_OPTIONAL)
    string(APPEND lines "budget.optional=\n")
  endif()
  _cudabloat_add_budget("${target}" "${lines}")
endfunction()

# Append the <lines> of a budget to <target>, if that has a file to measure.
function(_cudabloat_add_budget target lines)
  if(NOT TARGET "${target}")
    _cudabloat_cannot_apply("cudabloat_budget: there is no target \"${target}\"")
    return()
  endif()
  get_property(real_name TARGET ${target} PROPERTY NAME)
  get_property(imported TARGET ${target} PROPERTY IMPORTED)
  get_property(type TARGET ${target} PROPERTY TYPE)
  get_property(has_file TARGET ${target} PROPERTY _CUDABLOAT_FILE SET)
  if(imported OR (type MATCHES "^(INTERFACE_LIBRARY|UTILITY)$" AND NOT has_file))
    string(CONCAT text
      "cudabloat_budget: \"${target}\" has no artifact that this project builds. For the file of a "
      "custom command, call cudabloat_add_file() first")
    _cudabloat_cannot_apply("${text}")
    return()
  endif()
  set_property(TARGET ${real_name} APPEND_STRING PROPERTY _CUDABLOAT_BUDGETS "${lines}")
endfunction()

# Remove the bounds that an unchecked dependency has set on its targets. This runs as CMake leaves
# the dependency. The parent's variables then apply to those targets, and so does whatever the
# parent sets from here on.
function(_cudabloat_drop_dependency_bounds)
  get_property(properties GLOBAL PROPERTY _CUDABLOAT_PROPERTIES)
  _cudabloat_obstacle_below(obstacle "${CMAKE_CURRENT_BINARY_DIR}")
  if(obstacle)
    return()
  endif()
  set(targets "")
  set(directories "${CMAKE_CURRENT_BINARY_DIR}")
  while(directories)
    list(POP_FRONT directories directory)
    get_property(mode DIRECTORY "${directory}" PROPERTY _CUDABLOAT_MODE)
    if(NOT mode STREQUAL "foreign")
      continue()
    endif()
    get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
    list(APPEND directories ${children})
    get_property(directory_targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
    list(APPEND targets ${directory_targets})
    _cudabloat_bounds_named_in(in_code variables "${directory}")
    list(APPEND properties ${in_code} ${variables})
  endwhile()

  list(REMOVE_DUPLICATES properties)
  foreach(property IN LISTS properties ITEMS _CUDABLOAT_INITIALIZED)
    set_property(TARGET ${targets} PROPERTY ${property})
  endforeach()
  get_property(parent DIRECTORY PROPERTY PARENT_DIRECTORY)
  get_property(scope DIRECTORY "${parent}" PROPERTY BINARY_DIR)
  set_property(TARGET ${targets} PROPERTY _CUDABLOAT_VARIABLES_FROM "${scope}")
  set_property(GLOBAL APPEND PROPERTY _CUDABLOAT_SCOPES "${scope}")
endfunction()

# Define the target property CUDABLOAT_MAX_<METRIC> for each metric among the arguments.
function(_cudabloat_define_properties)
  list(TRANSFORM ARGN PREPEND CUDABLOAT_MAX_ OUTPUT_VARIABLE properties)
  set_property(GLOBAL PROPERTY _CUDABLOAT_PROPERTIES ${properties})
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.23)
    # This marks the targets whose properties CMake initializes: those made from here on.
    set(_CUDABLOAT_INITIALIZED ON CACHE INTERNAL "")
    foreach(property IN LISTS properties ITEMS _CUDABLOAT_INITIALIZED)
      define_property(TARGET PROPERTY ${property} INITIALIZE_FROM_VARIABLE ${property})
    endforeach()
  endif()
endfunction()

# Find the names that start with CUDABLOAT_MAX_ in a directory. Set <out_in_code> to those in its
# CMakeLists.txt, and <out_variables> to those of its variables.
#
# CMake cannot list a target's properties, so a misspelt one would otherwise go unnoticed.
function(_cudabloat_bounds_named_in out_in_code out_variables directory)
  _cudabloat_list_file(list_file "${directory}")
  file(READ "${list_file}" code)
  string(REGEX MATCHALL "CUDABLOAT_MAX_[A-Za-z0-9_.]+" names "${code}")
  get_property(variables DIRECTORY "${directory}" PROPERTY VARIABLES)
  string(REGEX MATCHALL ";CUDABLOAT_MAX_[^;]*" variables ";${variables}")
  list(REMOVE_ITEM variables "")
  set(${out_in_code} "${names}" PARENT_SCOPE)
  set(${out_variables} "${variables}" PARENT_SCOPE)
endfunction()
