cmake_minimum_required(VERSION 3.21...4.5)
# wgmma exists only in Hopper's own code, which is what the "a" asks for.
set(CMAKE_CUDA_ARCHITECTURES 90a CACHE STRING "")
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(microbench LANGUAGES CXX CUDA)

find_package(CudaBloat REQUIRED)

add_executable(microbench main.cu copies.cu multiplies.cu)
target_compile_features(microbench PRIVATE cuda_std_17)
set_target_properties(microbench PROPERTIES CUDABLOAT_MAX_SPILLS 0)

# microbench_dump comes with CudaBloat. These three need a GPU.
set(cudabloat "${CudaBloat_PYTHON_EXECUTABLE}" -m cudabloat)
set(program $<TARGET_FILE:microbench>)
add_custom_target(run COMMAND microbench USES_TERMINAL)
# Each copy reads 256 MiB and writes as much.
add_custom_target(bench COMMAND ${cudabloat} bench --bytes "copy_*=512MiB" -- ${program}
                  USES_TERMINAL VERBATIM)
add_custom_target(profile COMMAND ${cudabloat} profile --set memory -- ${program} 1
                  USES_TERMINAL VERBATIM)

enable_testing()
add_test(NAME sass COMMAND "${CudaBloat_PYTHON_EXECUTABLE}" -m pytest
                           -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/test_instructions.py")
add_test(NAME results COMMAND microbench 1)
set_tests_properties(results PROPERTIES LABELS gpu)
