cmake_minimum_required(VERSION 3.21...4.5)
set(CMAKE_CUDA_ARCHITECTURES 75 80 86 89 90 100 120 CACHE STRING "")
project(patterns LANGUAGES CXX CUDA)

find_package(CudaBloat REQUIRED)

add_library(kernels STATIC kernels.cu)
cudabloat_budget(kernels WHERE "kernel=copy_aligned*" REQUIRE LDG.E.128 STG.E.128)

enable_testing()
# A test runs in the build tree, which is where cuda_target looks first.
add_test(NAME sass COMMAND "${CudaBloat_PYTHON_EXECUTABLE}" -m pytest -p no:cacheprovider
                           "${CMAKE_CURRENT_SOURCE_DIR}/test_kernels.py")
