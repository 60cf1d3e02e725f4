# A user links with -fuse-ld=mold, or with -fuse-ld=gold, and --gc-sections.
# That linker must make the program, and its kernels must be registered.
. "$SUPPORT/lib.sh"

gpu_main hip foo; gpu_unit hip foo; "$AR" rc libfoo.a foo.o

hip_gives 'main foo' -fuse-ld=mold -Wl,--gc-sections main.o libfoo.a
"$BIN/llvm-readelf" -p .comment app | grep -q mold || fail "mold did not make the program"
hip_gives 'main foo' -fuse-ld=gold -Wl,--gc-sections main.o libfoo.a
"$BIN/llvm-readelf" -S app | grep -q gold-version || fail "gold did not make the program"
