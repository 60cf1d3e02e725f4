# A program has a HIP object and then an OpenMP object.
# Each runtime must be given its own code and only its own: the region runs and the kernel launches.
. "$SUPPORT/lib.sh"

gpu_unit hip foo; omp_unit bar 42; plain_main foo bar; stub_runtime
check() {
  omp_link main.o "$@" "${STUB[@]}" -o app
  gpu_run ./app
  [ "$(xargs < run.out)" = '0 42' ] || fail "printed '$(xargs < run.out)', not '0 42'"
  only_kernels foo gfx90a
  all_present gfx90a
}

control
check bar.o foo.o # the other order
trial
check foo.o bar.o
