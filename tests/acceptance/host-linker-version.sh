# Build systems identify the linker by passing -Wl,-v (CMake) or -Wl,--version (Meson) with the usual flags.
# The host linker, here lld, must answer; and with -v it must go on to make the program.
. "$SUPPORT/lib.sh"

gpu_main hip

control
host_takes main -fuse-ld=lld -Wl,-v main.o
link_says LLD
host_link -fuse-ld=lld -Wl,--version
link_says LLD
trial
hip_link -fuse-ld=lld -Wl,-v main.o -o app
[ -e app ] || fail "the link with -Wl,-v succeeded but made no program"
link_says LLD
gpu_run ./app
only_kernels main gfx90a
gpu_link -fuse-ld=lld -Wl,--version
link_says LLD
