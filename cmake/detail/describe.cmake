# Describing the projects and their targets for `cudabloat.hook plan`, which decides on their
# steps. One call for the whole link graph keeps the cost linear in the number of targets.

# Write the description to <file>.
function(_cudabloat_describe_build file)
  get_property(includers GLOBAL PROPERTY _CUDABLOAT_INCLUDERS)
  list(REMOVE_DUPLICATES includers)
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  get_property(doubts GLOBAL PROPERTY _CUDABLOAT_DOUBTS)
  string(CONCAT text
    "build=${CMAKE_BINARY_DIR}\n"
    "top=${CMAKE_SOURCE_DIR}\n"
    "multi_config=${multi_config}\n"
    "${doubts}")
  foreach(includer IN LISTS includers)
    _cudabloat_describe_project(text "${includer}")
  endforeach()
  _cudabloat_describe_directory(text "${CMAKE_SOURCE_DIR}")
  file(WRITE "${file}" "${text}")

  get_property(targets GLOBAL PROPERTY _CUDABLOAT_TARGETS)
  list(REMOVE_DUPLICATES targets)
  get_property(properties GLOBAL PROPERTY _CUDABLOAT_PROPERTIES)
  # The hundreds of mnemonics are looked up only for the targets that are watched.
  list(FILTER properties EXCLUDE REGEX "^CUDABLOAT_MAX_OP_")
  foreach(target IN LISTS targets)
    _cudabloat_describe_links(${target})
    _cudabloat_target_lines(text ${target})
    _cudabloat_budget_lines(budgets ${target} ${properties})
    file(APPEND "${file}" "${text}${budgets}")
  endforeach()
  get_property(foreign GLOBAL PROPERTY _CUDABLOAT_FOREIGN_TARGETS)
  file(APPEND "${file}" "${foreign}")
endfunction()

# Append to the variable <var> the project that includes CudaBloat in the directory <includer>.
function(_cudabloat_describe_project var includer)
  foreach(name IN ITEMS PROJECT_SOURCE_DIR CUDABLOAT_CONFIG CUDABLOAT_MANIFEST_DIR
                        CUDABLOAT_OUTPUT_DIR)
    get_directory_property(${name} DIRECTORY "${includer}" DEFINITION ${name})
  endforeach()
  # The project may have set its variables after the include.
  _cudabloat_look_at_project(project "${includer}")
  if(NOT project_why STREQUAL "")
    set(project_override off)
  else()
    foreach(file IN LISTS project_files)
      _cudabloat_watch_file("${file}")
    endforeach()
  endif()
  string(APPEND ${var}
    "project=${PROJECT_SOURCE_DIR}\n"
    "includer=${includer}\n"
    "config=${CUDABLOAT_CONFIG}\n"
    "config_files=${project_files}\n"
    "mode=${project_override}\n"
    "manifest_dir=${CUDABLOAT_MANIFEST_DIR}\n"
    "output_dir=${CUDABLOAT_OUTPUT_DIR}\n")
  set(${var} "${${var}}" PARENT_SCOPE)
endfunction()

# Append to the variable <var> a directory and those below it, and collect their targets.
function(_cudabloat_describe_directory var directory)
  get_property(parent DIRECTORY "${directory}" PROPERTY PARENT_DIRECTORY)
  get_property(excluded DIRECTORY "${directory}" PROPERTY EXCLUDE_FROM_ALL)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  set_property(GLOBAL APPEND PROPERTY _CUDABLOAT_TARGETS ${targets})
  _cudabloat_list_file(list_file "${directory}")
  string(CONCAT lines
    "directory=${directory}\n"
    "parent=${parent}\n"
    "list_file=${list_file}\n"
    "EXCLUDE_FROM_ALL=${excluded}\n")
  foreach(child IN LISTS children)
    set(below "")
    _cudabloat_describe_directory(below "${child}")
    string(APPEND lines "${below}")
  endforeach()
  set(${var} "${${var}}${lines}" PARENT_SCOPE)
endfunction()

# Set <out> to the CMakeLists.txt of <directory>, which `cmake --project-file` may have renamed.
function(_cudabloat_list_file out directory)
  get_property(source_dir DIRECTORY "${directory}" PROPERTY SOURCE_DIR)
  if(CMAKE_LIST_FILE_NAME AND EXISTS "${source_dir}/${CMAKE_LIST_FILE_NAME}")
    set(${out} "${source_dir}/${CMAKE_LIST_FILE_NAME}" PARENT_SCOPE)
  else()
    set(${out} "${source_dir}/CMakeLists.txt" PARENT_SCOPE)
  endif()
endfunction()

# Set <out> to the lines for one target.
function(_cudabloat_target_lines out target)
  set(lines "target=${target}\n")
  set(properties
      TYPE IMPORTED SOURCE_DIR EXCLUDE_FROM_ALL CUDABLOAT LINKER_LANGUAGE SOURCES
      INTERFACE_SOURCES LINK_LIBRARIES INTERFACE_LINK_LIBRARIES IMPORTED_LOCATION IMPORTED_OBJECTS
      _CUDABLOAT_ATTACHED _CUDABLOAT_FILE)
  get_property(configurations TARGET ${target} PROPERTY IMPORTED_CONFIGURATIONS)
  foreach(configuration IN LISTS configurations)
    string(TOUPPER "${configuration}" configuration)
    list(APPEND properties IMPORTED_LOCATION_${configuration} IMPORTED_OBJECTS_${configuration})
  endforeach()
  foreach(property IN LISTS properties)
    get_property(value TARGET ${target} PROPERTY ${property})
    string(REPLACE "\n" " " value "${value}")
    string(APPEND lines "${property}=${value}\n")
  endforeach()
  _cudabloat_sources_marked_cuda(marked ${target})
  set(${out} "${lines}marked_cuda=${marked}\n" PARENT_SCOPE)
endfunction()

# Set <out> to the sources of <target> that are CUDA by their LANGUAGE property.
function(_cudabloat_sources_marked_cuda out target)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(source_dir TARGET ${target} PROPERTY SOURCE_DIR)
  get_property(binary_dir TARGET ${target} PROPERTY BINARY_DIR)
  string(REGEX REPLACE "\\$<[A-Z_]+:|>:?|\\$<" ";" sources "${sources}")
  list(FILTER sources INCLUDE REGEX "\\.[A-Za-z+]+$")
  list(FILTER sources EXCLUDE REGEX "\\.(cu|h|hpp)$")
  set(marked "")
  foreach(source IN LISTS sources)
    get_filename_component(path "${source}" ABSOLUTE BASE_DIR "${source_dir}")
    if(NOT EXISTS "${path}")
      get_filename_component(path "${source}" ABSOLUTE BASE_DIR "${binary_dir}")
    endif()
    get_source_file_property(language "${path}" TARGET_DIRECTORY ${target} LANGUAGE)
    if(language STREQUAL "CUDA")
      list(APPEND marked "${path}")
    endif()
  endforeach()
  set(${out} "${marked}" PARENT_SCOPE)
endfunction()

# Describe, once each, the aliases and imported targets that <target> links, directly or not.
function(_cudabloat_describe_links target)
  set(text "")
  foreach(property IN ITEMS LINK_LIBRARIES INTERFACE_LINK_LIBRARIES SOURCES INTERFACE_SOURCES)
    get_property(value TARGET ${target} PROPERTY ${property})
    if(property MATCHES "SOURCES")
      string(REGEX MATCHALL "TARGET_OBJECTS:[^>]+" value "${value}")
    endif()
    string(APPEND text ";${value}")
  endforeach()
  string(REGEX MATCHALL "[A-Za-z0-9_.+-]+(::[A-Za-z0-9_.+-]+)*" names "${text}")

  foreach(name IN LISTS names)
    get_property(seen GLOBAL PROPERTY _CUDABLOAT_SEEN_${name})
    if(seen OR NOT TARGET ${name})
      continue()
    endif()
    set_property(GLOBAL PROPERTY _CUDABLOAT_SEEN_${name} ON)
    get_property(real_name TARGET ${name} PROPERTY NAME)
    get_property(imported TARGET ${name} PROPERTY IMPORTED)
    if(imported)
      _cudabloat_target_lines(lines ${name})
      set_property(GLOBAL APPEND_STRING PROPERTY _CUDABLOAT_FOREIGN_TARGETS "${lines}")
      _cudabloat_describe_links(${name})
    elseif(NOT real_name STREQUAL name)
      set_property(GLOBAL APPEND_STRING PROPERTY _CUDABLOAT_FOREIGN_TARGETS
                   "alias=${name}\nof=${real_name}\n")
    endif()
  endforeach()
endfunction()
