# A HIP program, linked with -rdynamic, opens a HIP plug-in, closes it, and opens it again.
# The plug-in must register only its own kernel each time, and unregister when it is closed.
. "$SUPPORT/lib.sh"

cat > main.hip <<'END'
extern "C" { void *dlopen(const char *, int); void *dlsym(void *, const char *); int dlclose(void *); }
KERNEL main_kernel(int *p) { *p = 1; }
int main() {
  for (int i = 0; i < 2; i++) {
    void *plugin = dlopen("./plugin.so", 2);
    if (!plugin) return 1;
    ((int (*)())dlsym(plugin, "foo"))();
    dlclose(plugin);
  }
  main_kernel<<<1, 1>>>(nullptr);
}
END
hip_cc main.hip; gpu_unit hip foo

hip_link -shared foo.o -o plugin.so
hip_link -rdynamic main.o -o app
gpu_run ./app
all_present gfx90a
saw=$(grep -v ^fatbin "$REC/log" | xargs)
want='kernel 1 main_kernel kernel 2 foo_kernel launch 2 foo_kernel unregister 2'
want+=' kernel 3 foo_kernel launch 3 foo_kernel unregister 3 launch 1 main_kernel unregister 1'
[ "$saw" = "$want" ] || fail "the runtime saw: $saw"
