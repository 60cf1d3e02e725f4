# Has offlink do the device link of every target that is defined after this point.
#
#   include(DIR/offlink.cmake)                        after project(), or
#   cmake -DCMAKE_PROJECT_INCLUDE=DIR/offlink.cmake   without changing the project
include_guard(GLOBAL)

add_link_options("$<HOST_LINK:-B${CMAKE_CURRENT_LIST_DIR}>")
# Clang's old HIP driver would link the device code itself.
add_link_options("$<$<LINK_LANG_AND_ID:HIP,Clang>:--offload-new-driver>")
# So would CMake, for CUDA with separable compilation.
set(CMAKE_CUDA_RESOLVE_DEVICE_SYMBOLS OFF)
