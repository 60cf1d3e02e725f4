# Two static libraries offer the same function and kernel.
# The device code must come from the library that the host code comes from: the first one.
. "$SUPPORT/lib.sh"

cat > foo.hip <<'END'
extern "C" int puts(const char *);
KERNEL foo_kernel(const char **p) { *p = TEXT; }
extern "C" void foo() { foo_kernel<<<1, 1>>>(nullptr); puts(TEXT); }
END
gpu_main hip foo
for name in red blue; do hip_cc foo.hip -DTEXT="\"$name version\"" -o $name.o; "$AR" rc lib$name.a $name.o; done

control
host_takes 'main foo' main.o -L. -lred -lblue
hip_gives 'main foo' main.o red.o
trial
for order in 'red blue' 'blue red'; do
  set -- $order
  hip_gives 'main foo' main.o -L. -l$1 -l$2
  [ "$(cat run.out)" = "$1 version" ] || fail "the host code is not the $1 version"
  image_holds gfx90a "$1 version"
  image_lacks gfx90a "$2 version"
done
