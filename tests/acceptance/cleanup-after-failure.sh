# A link fails, once in the device link and once in the host link.
# Each time there must be an error, no program, and no temporary file anywhere.
. "$SUPPORT/lib.sh"

echo 'DEVICE int nowhere(); KERNEL bad_kernel(int *p) { *p = nowhere(); }' > bad.hip
hip_cc bad.hip; gpu_main hip foo; gpu_unit hip foo; stub_runtime
mkdir build; cd build
clean() { no_temp_files; [ -z "$(ls -A)" ] || fail "left in the build directory: $(ls -A | xargs)"; }

control
refused host_link ../main.o "${STUB[@]}" -o app
clean
trial
refused hip_link ../main.o ../foo.o ../bad.o -o app
link_says nowhere
clean
refused hip_link ../main.o -o app
link_says foo
clean
