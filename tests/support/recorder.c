// Stands in for the HIP, CUDA and OpenMP runtimes, and prints each call with all its arguments.
// An address is printed as the symbol that it is, so programs from two linkers can be compared.

#define _GNU_SOURCE
#ifndef _WIN32
#include <dlfcn.h>
#endif
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static void *handles[64];
static int handle_count;

static const char *symbol(const void *address) {
  if (!address)
    return "null";
#ifdef _WIN32
  return "local";
#else
  Dl_info info;
  return dladdr(address, &info) && info.dli_saddr == address ? info.dli_sname : "local";
#endif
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

struct sycl_entry {
  uint64_t reserved;
  uint16_t version, kind;
  uint32_t flags;
  const char *address, *name, *rest[3];
};

struct sycl_descriptor {
  uint16_t version, image_count;
  struct sycl_image {
    uint16_t version;
    uint8_t offload_kind, image_kind;
    const char *triple, *compile_options, *link_options;
    struct span code;
    const struct sycl_entry *entries, *entries_end;
    struct span properties;
  } *images;
};

void __sycl_register_lib(const struct sycl_descriptor *d) {
  printf("sycl register version=%d images=%d\n", d->version, d->image_count);
  for (const struct sycl_image *i = d->images; i < d->images + d->image_count; i++) {
    uint32_t hash = 0;
    for (const char *at = i->code.begin; at < i->code.end; at++)
      hash = hash * 31 + *at;
    printf("sycl image version=%d kinds=%d,%d %s '%s' '%s' hash=%x properties=%d\n", i->version,
           i->offload_kind, i->image_kind, i->triple, i->compile_options, i->link_options, hash,
           i->properties.begin || i->properties.end);
    for (const struct sycl_entry *e = i->entries; e < i->entries_end; e++)
      printf("sycl kernel %s version=%d kind=%d flags=%u\n", e->name, e->version, e->kind, e->flags);
  }
}

void __sycl_unregister_lib(const struct sycl_descriptor *d) { printf("sycl unregister\n"); }
