# Two static libraries need each other. The user wraps them in --start-group for GNU ld,
# or names them before the object for lld. Every kernel on the cycle must be linked.
. "$SUPPORT/lib.sh"

cat > link.hip <<'END'
extern "C" void NEXT();
KERNEL NAME_KERNEL(int *p) { *p = 1; }
extern "C" void NAME() { NAME_KERNEL<<<1, 1>>>(nullptr); NEXT(); }
END
hip_cc link.hip -DNAME=one -DNAME_KERNEL=one_kernel -DNEXT=two -o one.o
hip_cc link.hip -DNAME=two -DNAME_KERNEL=two_kernel -DNEXT=three -o two.o
gpu_main hip one; gpu_unit hip three
"$AR" rc libodd.a three.o one.o; "$AR" rc libeven.a two.o

hip_gives 'main one two three' main.o -Wl,--start-group libodd.a libeven.a -Wl,--end-group
hip_gives 'main one two three' -fuse-ld=lld libeven.a libodd.a main.o
