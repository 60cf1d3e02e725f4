// A HIP and CUDA runtime that keeps each registered fat binary as $GPU_RECORD/N.hip or N.cuda, and writes to $GPU_RECORD/log:
//   fatbin N KIND | kernel N NAME | var N NAME SIZE EXTERN CONSTANT | managed N NAME SIZE ALIGN | launch N NAME | unregister N
// As with the real ones, launching a kernel that is not registered is an error (exit 70).
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
typedef struct { unsigned x, y, z; } dim3;
typedef struct { int magic, version; const unsigned char *data; void *unused; } Wrapper;
static struct { const void *host; char *name; int fatbin; } *kernels;
static int kernel_count, fatbin_count, live[4096];
static void *handles[4096];
static void die(const char *why) { fprintf(stderr, "runtime error: %s\n", why); _exit(70); }
static FILE *record(const char *name, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("GPU_RECORD") ?: ".", name);
  return fopen(path, mode) ?: (die("cannot write the record"), NULL);
}
static void note(const char *format, ...) {
  FILE *f = record("log", "a");
  va_list a; va_start(a, format); vfprintf(f, format, a); fclose(f);
}
static uint64_t number(const unsigned char *p, int bytes) { uint64_t n = 0; memcpy(&n, p, bytes); return n; }
static int id(void **handle) {
  if (handle <= handles || handle > handles + fatbin_count) die("not a fat binary handle");
  return handle - handles;
}
static void **fatbin(const char *kind, const unsigned char *data, uint64_t size) {
  char name[32];
  snprintf(name, sizeof name, "%d.%s", ++fatbin_count, kind);
  FILE *f = record(name, "w"); fwrite(data, 1, size, f); fclose(f);
  note("fatbin %d %s\n", fatbin_count, kind);
  live[fatbin_count] = 1;
  return handles + fatbin_count;
}
void **__hipRegisterFatBinary(Wrapper *w) {
  if (w->magic != 0x48495046 || !w->data) die("bad HIP fat binary wrapper");
  const unsigned char *d = w->data, *p = d + 32;
  if (!memcmp(d, "CCOB", 4)) return fatbin("hip", d, number(d + 8, number(d + 4, 2) >= 3 ? 8 : 4));
  if (memcmp(d, "__CLANG_OFFLOAD_BUNDLE__", 24)) die("bad HIP fat binary");
  uint64_t size = 32;
  for (uint64_t n = number(d + 24, 8); n--; p += 24 + number(p + 16, 8))
    if (number(p, 8) + number(p + 8, 8) > size) size = number(p, 8) + number(p + 8, 8);
  return fatbin("hip", d, size);
}
void **__cudaRegisterFatBinary(Wrapper *w) {
  if (w->magic != 0x466243b1 || !w->data || number(w->data, 4) != 0xba55ed50) die("bad CUDA fat binary");
  return fatbin("cuda", w->data, number(w->data + 6, 2) + number(w->data + 8, 8));
}
void __cudaRegisterFatBinaryEnd(void **h) {}
char __cudaInitModule(void **h) { return 1; }
static int launch(const void *host) {
  for (int i = kernel_count; i--;)
    if (kernels[i].host == host && live[kernels[i].fatbin])
      return note("launch %d %s\n", kernels[i].fatbin, kernels[i].name), 0;
  die("launch of a kernel that is not registered");
}
#define RUNTIME(rt) \
  void __##rt##UnregisterFatBinary(void **h) { live[id(h)] = 0; note("unregister %d\n", id(h)); } \
  int __##rt##RegisterFunction(void **h, const void *host, char *device, const char *name) { \
    kernels = realloc(kernels, (kernel_count + 1) * sizeof *kernels); \
    kernels[kernel_count++] = (typeof(*kernels)){host, strdup(name), id(h)}; \
    return note("kernel %d %s\n", id(h), name), 0; } \
  void __##rt##RegisterVar(void **h, void *host, char *device, const char *name, int ext, size_t size, int constant) { \
    note("var %d %s %zu %d %d\n", id(h), name, size, ext, constant); } \
  void __##rt##RegisterSurface(void **h, void *host, char *device, const char *name) { note("surface %d %s\n", id(h), name); } \
  void __##rt##RegisterTexture(void **h, void *host, char *device, const char *name) { note("texture %d %s\n", id(h), name); } \
  int __##rt##PushCallConfiguration() { return 0; } \
  int __##rt##PopCallConfiguration() { return 0; } \
  int rt##LaunchKernel(const void *host) { return launch(host); }
RUNTIME(hip)
RUNTIME(cuda)
void __hipRegisterManagedVar(void **h, void **pointer, void *initial, const char *name, size_t size, unsigned align) {
  *pointer = memcpy(malloc(size), initial, size);
  note("managed %d %s %zu %u\n", id(h), name, size, align);
}
void __cudaRegisterManagedVar(void **h, void **pointer, char *device, const char *name) { note("managed %d %s\n", id(h), name); }
