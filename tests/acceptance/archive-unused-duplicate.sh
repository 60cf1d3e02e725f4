# A user overrides one member of a static library with an object that defines the same kernel.
# As with host code, the library's member must stay out: no duplicate symbol, and the user's kernel wins.
. "$SUPPORT/lib.sh"

cat > foo.hip <<'END'
KERNEL foo_kernel(const char **p) { *p = TEXT; }
extern "C" void foo() { foo_kernel<<<1, 1>>>(nullptr); }
END
hip_cc foo.hip -DTEXT='"from the user"' -o mine.o
hip_cc foo.hip -DTEXT='"from the library"' -o theirs.o
gpu_main hip foo bar; gpu_unit hip bar
"$AR" rc libfoo.a theirs.o bar.o

control
host_takes 'main foo bar' main.o mine.o libfoo.a
hip_gives 'main foo bar' main.o mine.o bar.o
trial
hip_gives 'main foo bar' main.o mine.o libfoo.a
image_holds gfx90a 'from the user'
image_lacks gfx90a 'from the library'
