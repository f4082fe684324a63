# Builds the wheel. Projects that use CudaBloat include CudaBloat.cmake instead.
cmake_minimum_required(VERSION 3.21...4.5)
project(CudaBloat VERSION "${SKBUILD_PROJECT_VERSION}" LANGUAGES NONE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(
  CudaBloatConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
set(version_file "${CMAKE_CURRENT_BINARY_DIR}/CudaBloatConfigVersion.cmake")

install(FILES CudaBloat.cmake CudaBloatConfig.cmake "${version_file}" DESTINATION cudabloat/cmake)
install(DIRECTORY detail DESTINATION cudabloat/cmake)

# find_package searches the prefixes on PATH, but not their site-packages.
install(FILES CudaBloatConfig.cmake "${version_file}"
        DESTINATION "${SKBUILD_DATA_DIR}/share/cmake/CudaBloat")
