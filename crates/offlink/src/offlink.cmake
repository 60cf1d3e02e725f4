# Has offlink do the device link of every target that is defined after this point.
#
#   include(DIR/offlink.cmake)                        after project(), or
#   cmake -DCMAKE_PROJECT_INCLUDE=DIR/offlink.cmake   without changing the project
include_guard(GLOBAL)

# These characters would end the path inside a generator expression.
string(REPLACE ">" "$<ANGLE-R>" _offlink_folder "${CMAKE_CURRENT_LIST_DIR}")
string(REPLACE "," "$<COMMA>" _offlink_folder "${_offlink_folder}")
add_link_options("$<HOST_LINK:-B${_offlink_folder}>")
# Clang's old HIP driver would link the device code itself.
add_link_options("$<$<LINK_LANG_AND_ID:HIP,Clang>:--offload-new-driver>")
# So would CMake, for CUDA with separable compilation.
set(CMAKE_CUDA_RESOLVE_DEVICE_SYMBOLS OFF)
