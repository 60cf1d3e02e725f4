// Stands in for the HIP, CUDA and OpenMP runtimes, and prints each call with all its arguments.
// An address is printed as the symbol that it is, so programs from two linkers can be compared.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static void *handles[64];
static int handle_count;

static const char *symbol(const void *address) {
  Dl_info info;
  if (!address)
    return "null";
  return dladdr(address, &info) && info.dli_saddr == address ? info.dli_sname : "local";
}

static long number(void **handle) { return handle - handles; }

struct record {
  uint32_t magic, version;
  const char *data;
  void *unused;
};

#define RUNTIME(r)                                                                                 \
  void **__##r##RegisterFatBinary(const struct record *w) {                                        \
    printf(#r " fatbin %d magic=%x version=%u start=%x rest=%s\n", handle_count, w->magic,         \
           w->version, *(const uint32_t *)w->data, symbol(w->unused));                             \
    for (uint32_t **module = w->version == 2 ? w->unused : 0; module && *module; module++)         \
      printf(#r " module start=%x\n", **module);                                                   \
    return handles + handle_count++;                                                               \
  }                                                                                                \
  void __##r##UnregisterFatBinary(void **h) { printf(#r " unregister %ld\n", number(h)); }         \
  int __##r##RegisterFunction(void **h, void *at, char *device, char *name, int limit, void *a,    \
                              void *b, void *c, void *d, void *e) {                                \
    printf(#r " kernel %s %ld %s %s %d %d\n", name, number(h), symbol(at), device, limit,          \
           a || b || c || d || e);                                                                 \
    return 0;                                                                                      \
  }                                                                                                \
  void __##r##RegisterVar(void **h, void *at, char *device, char *name, int is_extern,             \
                          size_t size, int constant, int global) {                                 \
    printf(#r " variable %s %ld %s %s extern=%d size=%zu constant=%d global=%d\n", name,           \
           number(h), symbol(at), device, is_extern, size, constant, global);                      \
  }                                                                                                \
  int __##r##PushCallConfiguration(void) { return 0; }                                             \
  int __##r##PopCallConfiguration(void) { return 0; }                                              \
  int r##LaunchKernel(void *at) { return printf(#r " launch %s\n", symbol(at)), 0; }

RUNTIME(hip)
RUNTIME(cuda)

void __cudaRegisterFatBinaryEnd(void **h) { printf("cuda end %ld\n", number(h)); }
char __cudaInitModule(void **h) { return h != 0; }

void __cudaRegisterManagedVar(void **h, void *pointer, char *device, char *name, int is_extern,
                              size_t size, int constant, int global) {
  printf("cuda managed %s %ld %s %s extern=%d size=%zu constant=%d global=%d\n", name, number(h),
         symbol(pointer), device, is_extern, size, constant, global);
}

void __hipRegisterManagedVar(void **h, void **pointer, void *value, char *name, size_t size,
                             unsigned alignment) {
  printf("hip managed %s %ld %s %s size=%zu alignment=%u\n", name, number(h), symbol(pointer),
         symbol(value), size, alignment);
  *pointer = value;
}

void __hipRegisterSurface(void **h, void *at, char *device, char *name, int dimensions, int ext) {
  printf("hip surface %s %ld %s %s dimensions=%d extern=%d\n", name, number(h), symbol(at), device,
         dimensions, ext);
}

void __hipRegisterTexture(void **h, void *at, char *device, char *name, int dimensions,
                          int normalized, int ext) {
  printf("hip texture %s %ld %s %s dimensions=%d normalized=%d extern=%d\n", name, number(h),
         symbol(at), device, dimensions, normalized, ext);
}

struct span {
  const char *begin, *end;
};

struct descriptor {
  int image_count;
  struct {
    struct span image, entries;
  } *images;
  struct span entries;
};

void __tgt_register_lib(const struct descriptor *d) {
  printf("openmp register images=%d table=%td\n", d->image_count, d->entries.end - d->entries.begin);
  for (int i = 0; i < d->image_count; i++)
    printf("openmp image start=%x same_table=%d\n", *(const uint32_t *)d->images[i].image.begin,
           !memcmp(&d->images[i].entries, &d->entries, sizeof d->entries));
}

void __tgt_unregister_lib(const struct descriptor *d) {
  printf("openmp unregister images=%d\n", d->image_count);
}
