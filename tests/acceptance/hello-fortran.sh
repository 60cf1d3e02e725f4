# A user links a Fortran program with a target region, using flang.
# The region must run on the device.
# Only LLVM 22's flang is installed.
#llvm 22
. "$SUPPORT/lib.sh"

cat > main.f90 <<'END'
program hello
  integer :: x
  x = 21
  !$omp target map(tofrom: x)
  x = 2 * x
  !$omp end target
  print '(i0)', x
end
END
# flang's kernels call the GPU runtime even on the host device; these two stand in for it
cat > runtime.c <<'END'
#pragma omp declare target
int __kmpc_target_init(void *a, void *b) { return -1; }
void __kmpc_target_deinit(void) {}
#pragma omp end declare target
END
"$BIN/flang" "${OMP[@]}" -fPIC -c main.f90; omp_cc runtime.c

links "$BIN/flang" "${B[@]}" "${OMP[@]}" -L"$LIB" -Wl,-rpath,"$LIB" main.o runtime.o -o app
prints 42 ./app
