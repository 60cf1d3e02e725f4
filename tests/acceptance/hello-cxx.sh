# Two HIP files instantiate the same kernel template, and each has a static kernel of the same name.
# The template's kernel must be linked once, and the static kernels must stay two different kernels.
. "$SUPPORT/lib.sh"

cat > part.hip <<'END'
template <class T> __global__ void fill(T *p) { *p = 1; }
static __global__ void local(const char **p) { *p = TEXT; }
extern "C" int NAME() { fill<int><<<1, 1>>>(nullptr); local<<<1, 1>>>(nullptr); return 0; }
END
for name in foo bar; do hip_cc part.hip -DNAME=$name -DTEXT="\"static in $name\"" -o $name.o; done
plain_main foo bar

hip_link main.o foo.o bar.o -o app
gpu_run ./app
all_present gfx90a
[ "$(grep ^launch "$REC/log" | sort -u | wc -l)" = 3 ] || fail "launched: $(grep ^launch "$REC/log" | xargs)"
image_holds gfx90a 'static in foo'
image_holds gfx90a 'static in bar'
