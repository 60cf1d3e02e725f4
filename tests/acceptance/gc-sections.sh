# A user links with lld and --gc-sections, which drops sections that only __start_ symbols refer to.
# HIP kernels must still be registered, also after a -r link, and OpenMP regions must still run.
. "$SUPPORT/lib.sh"

gc=(-fuse-ld=lld -Wl,--gc-sections)
gpu_unit hip foo; omp_unit bar 42
plain_main bar; mv main.o omp-main.o; plain_main foo

control
hip_gives foo "${gc[@]}" -Wl,-z,nostart-stop-gc main.o foo.o
trial
hip_gives foo "${gc[@]}" main.o foo.o
gpu_link -r foo.o -o all.o
hip_gives foo "${gc[@]}" main.o all.o
omp_link "${gc[@]}" omp-main.o bar.o -o app
prints 42 ./app
