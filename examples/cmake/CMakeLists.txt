# offlink shims ~/offlink --linker
# cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
#       -DCMAKE_PROJECT_INCLUDE=~/offlink/offlink.cmake
#
# Nothing in this file knows of offlink.
cmake_minimum_required(VERSION 3.18)
project(example C)

set(OFFLOAD_FLAGS -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu CACHE STRING "For OpenMP offload")
add_library(square STATIC ../openmp/square.c)
target_compile_options(square PUBLIC ${OFFLOAD_FLAGS})
target_link_options(square PUBLIC ${OFFLOAD_FLAGS})
add_executable(openmp ../openmp/main.c)
target_link_libraries(openmp square)

set(HIP_RUNTIME "" CACHE STRING "Set this to amdhip64 to build the HIP example")
if(HIP_RUNTIME)
  enable_language(CXX)
  add_library(hip_scale STATIC ../gpu/scale.cpp)
  target_compile_options(hip_scale PUBLIC -x hip -fgpu-rdc --offload-arch=gfx90a)
  add_executable(hip ../gpu/main.cpp)
  target_link_libraries(hip hip_scale ${HIP_RUNTIME})
endif()

if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
  set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
  enable_language(CUDA)
  add_library(cuda_scale STATIC scale.cu)
  add_executable(cuda main.cu)
  target_link_libraries(cuda cuda_scale)
endif()
