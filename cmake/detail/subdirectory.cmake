# What this folder does for a project that adds it: include(CudaBloat) and find_package(CudaBloat)
# then work. It adds no target and no install rule.

include("${CMAKE_CURRENT_LIST_DIR}/source.cmake")
_cudabloat_version_of_source(version "${CMAKE_CURRENT_SOURCE_DIR}/..")

# CMake 3.24 has a folder for packages that the build itself provides.
set(package_dir "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}")
if(NOT package_dir)
  set(package_dir "${CMAKE_CURRENT_BINARY_DIR}")
  set(CudaBloat_DIR "${package_dir}" CACHE PATH "The folder of CudaBloatConfig.cmake" FORCE)
endif()
file(CONFIGURE OUTPUT "${package_dir}/CudaBloatConfig.cmake" @ONLY
     CONTENT "include([==[@CMAKE_CURRENT_SOURCE_DIR@/CudaBloatConfig.cmake]==])\n")
write_basic_package_version_file("${package_dir}/CudaBloatConfigVersion.cmake"
  VERSION "${version}" COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

# CPM's stand-in would report the package as found, and never include the module.
if(CPM_MODULE_PATH)
  file(REMOVE "${CPM_MODULE_PATH}/FindCudaBloat.cmake")
endif()

# PARENT_SCOPE would not do for the module path. That scope may be a function's, as with
# CPMAddPackage(), or a dependency's, and then a second FetchContent_MakeAvailable() does not come
# here again. So the folder joins the path wherever that is read, by a macro in the reader's scope.
set(_CUDABLOAT_MODULE_DIR "${CMAKE_CURRENT_SOURCE_DIR}" CACHE INTERNAL "")
macro(_cudabloat_on_module_path variable access)
  if(("${access}" STREQUAL "READ_ACCESS" OR "${access}" STREQUAL "UNKNOWN_READ_ACCESS")
     AND NOT _CUDABLOAT_MODULE_DIR IN_LIST CMAKE_MODULE_PATH)
    list(APPEND CMAKE_MODULE_PATH "${_CUDABLOAT_MODULE_DIR}")
  endif()
endmacro()
variable_watch(CMAKE_MODULE_PATH _cudabloat_on_module_path)
