cmake_minimum_required(VERSION 3.25)
project(resolved CXX CUDA)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)

add_library(closed STATIC twice.cu lto_main.cu)
set_target_properties(closed PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON CUDA_ARCHITECTURES 80)

add_library(wide OBJECT twice.cu lto_main.cu)
set_target_properties(wide PROPERTIES CUDA_ARCHITECTURES "80;90")
add_executable(narrow)
set_target_properties(narrow PROPERTIES CUDA_ARCHITECTURES 90)
target_link_libraries(narrow wide)
target_link_options(narrow PRIVATE "$<DEVICE_LINK:SHELL:-Xnvlink -v>" -Wl,-z,now)
