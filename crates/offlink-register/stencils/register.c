// The code that announces device images to a runtime at start-up, and withdraws them at exit.
//
// `cargo xtask stencils` compiles this once per host and runtime. offlink copies the result into
// the registration object and defines `offlink_unit` there; src/builder.rs writes the same layout.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// An entry of LLVM 19.
struct short_entry {
  void *address;
  char *name;
  u64 size;
  u32 flags, data;
};

// An entry of LLVM 20 and later.
struct entry {
  u64 reserved;
  u16 version, kind;
  u32 flags;
  void *address;
  char *name;
  u64 size, data;
  void *pointer;
};

struct table {
  const u8 *begin, *end;
  u32 entry_size;
  u32 kind; // what an entry's kind must be, or 0 if the table holds only one
};

// What the entry of a managed variable lacks in LLVM 19.
struct managed {
  void *initial_value, *pointer;
  u64 alignment;
};

struct record {
  u32 magic, version;
  void *fat_binary, **modules;
};

// A module is an object from `nvcc -dc`, which registers its own kernels when it is called back.
struct state {
  void **handle; // objects from HIP's old driver share it
  u32 module_count, modules_joined;
  void *modules[]; // each one's fat binary, a null, and each one's callback
};

struct unit {
  void *record; // OpenMP's descriptor, or the record that leads to a fat binary
  const struct table *tables, *tables_end;
  const struct managed *managed, *managed_end;
  struct state *state;
};

extern const struct unit offlink_unit __attribute__((visibility("hidden")));
int atexit(void (*)(void));

enum { VARIABLE, MANAGED, SURFACE, TEXTURE, TYPE_MASK = 7 };
enum { EXTERN = 8, CONSTANT = 16, NORMALIZED = 32 };
enum { KIND_OPENMP = 1 };

// Calls `visit` with each of this runtime's entries, in the long form.
__attribute__((unused)) static void for_each_entry(void (*visit)(struct entry *)) {
  for (const struct table *t = offlink_unit.tables; t != offlink_unit.tables_end; t++)
    for (const u8 *at = t->begin; at < t->end; at += t->entry_size) {
      const struct short_entry *s = (const void *)at;
      struct entry e = t->entry_size == sizeof *s
                           ? (struct entry){0, 1, 0, s->flags, s->address, s->name, s->size, s->data, 0}
                           : *(const struct entry *)at;
      if (!t->kind || e.kind == t->kind)
        visit(&e);
    }
}

#ifdef OPENMP

struct image {
  void *begin, *end;
  struct entry *entries, *entries_end;
};

struct descriptor {
  int image_count;
  struct image *images;
  struct entry *entries, *entries_end;
};

void __tgt_register_lib(struct descriptor *);
void __tgt_unregister_lib(struct descriptor *);
void *malloc(__SIZE_TYPE__);
void free(void *);
void abort(void);

static struct entry *gathered;
static u64 count;

static void count_entry(struct entry *e) { (void)e, count++; }

static void gather_entry(struct entry *e) {
  e->kind = KIND_OPENMP;
  gathered[count++] = *e;
}

// The descriptor points at the program's one table, unless the unit lists some to gather.
static void register_images(void) {
  struct descriptor *d = offlink_unit.record;
  for_each_entry(count_entry);
  if (offlink_unit.tables != offlink_unit.tables_end) {
    if (!(gathered = malloc((count + 1) * sizeof *gathered)))
      abort();
    count = 0;
    for_each_entry(gather_entry);
    d->entries = gathered, d->entries_end = gathered + count;
    for (int i = 0; i < d->image_count; i++)
      d->images[i].entries = d->entries, d->images[i].entries_end = d->entries_end;
  }
  __tgt_register_lib(d);
}

static void unregister_images(void) {
  __tgt_unregister_lib(offlink_unit.record);
  free(gathered);
}

#elif defined(SYCL)

// LLVM 22's runtime takes a descriptor alone, and 23's the offload binaries with their size.
struct span {
  void *data;
  u64 size;
};

void __sycl_register_lib(void *data, u64 size);
void __sycl_unregister_lib(void *data, u64 size);

__attribute__((constructor(1))) static void offlink_register(void) {
  const struct span *s = offlink_unit.record;
  __sycl_register_lib(s->data, s->size);
}

__attribute__((destructor(1))) static void offlink_unregister(void) {
  const struct span *s = offlink_unit.record;
  __sycl_unregister_lib(s->data, s->size);
}

#else

#ifdef CUDA
#define RUNTIME(name) __cuda##name
void __cudaRegisterFatBinaryEnd(void **handle);
void __cudaRegisterManagedVar(void **handle, void **pointer, char *device_address, const char *name,
                              int is_extern, u64 size, int is_constant, int is_global);
#else
#define RUNTIME(name) __hip##name
void __hipRegisterManagedVar(void **handle, void **pointer, void *initial_value, const char *name,
                             u64 size, u32 alignment);
void __hipRegisterSurface(void **handle, void *address, char *device_name, const char *name,
                          int dimensions, int is_extern);
void __hipRegisterTexture(void **handle, void *address, char *device_name, const char *name,
                          int dimensions, int is_normalized, int is_extern);
#endif

void **RUNTIME(RegisterFatBinary)(void *record);
void RUNTIME(UnregisterFatBinary)(void **handle);
int RUNTIME(RegisterFunction)(void **handle, void *address, char *device_name, const char *name,
                              int thread_limit, void *, void *, void *, void *, int *);
void RUNTIME(RegisterVar)(void **handle, void *address, char *device_name, const char *name,
                          int is_extern, u64 size, int is_constant, int is_global);

static void register_entry(struct entry *entry) {
  struct entry e = *entry;
  void **handle = offlink_unit.state->handle;
  int type = e.flags & TYPE_MASK, is_extern = !!(e.flags & EXTERN);
  int is_constant = !!(e.flags & CONSTANT);
  if (type == MANAGED && !e.pointer)
    for (const struct managed *m = offlink_unit.managed; m != offlink_unit.managed_end; m++)
      if (m->initial_value == e.address)
        e.pointer = m->pointer, e.data = m->alignment;

  if (e.size == 0)
    RUNTIME(RegisterFunction)(handle, e.address, e.name, e.name, -1, 0, 0, 0, 0, 0);
  else if (type == VARIABLE)
    RUNTIME(RegisterVar)(handle, e.address, e.name, e.name, is_extern, e.size, is_constant, 0);
#ifdef CUDA // its runtime has no calls for surfaces and textures any more
  else if (type == MANAGED && e.pointer)
    __cudaRegisterManagedVar(handle, e.pointer, e.name, e.name, is_extern, e.size, is_constant, 0);
#else
  else if (type == MANAGED && e.pointer)
    __hipRegisterManagedVar(handle, e.pointer, e.address, e.name, e.size, e.data);
  else if (type == SURFACE)
    __hipRegisterSurface(handle, e.address, e.name, e.name, e.data, is_extern);
  else if (type == TEXTURE)
    __hipRegisterTexture(handle, e.address, e.name, e.name, e.data, !!(e.flags & NORMALIZED),
                         is_extern);
#endif
}

static void register_images(void) {
  struct state *s = offlink_unit.state;
  s->handle = RUNTIME(RegisterFatBinary)(offlink_unit.record);
  for_each_entry(register_entry);
#ifdef CUDA
  for (u32 i = 0; i < s->module_count; i++)
    ((void (*)(void **))s->modules[s->module_count + 1 + i])(s->handle);
  __cudaRegisterFatBinaryEnd(s->handle);
#endif
}

static void unregister_images(void) {
  struct state *s = offlink_unit.state;
  if (s->handle)
    RUNTIME(UnregisterFatBinary)(s->handle);
  s->handle = 0;
}

#endif

#ifndef SYCL

// `exit` runs its handlers newest first. With this order the program's destructors run while the
// images are still registered, and the runtime's own run after they are withdrawn.
static void offlink_register(void) {
  if (offlink_unit.state->modules_joined != offlink_unit.state->module_count)
    return;
  register_images();
  atexit(unregister_images);
}

#ifdef CUDA
// The constructor of each module calls this. As after `nvcc -dlink`, the last one registers all.
__attribute__((used)) static void offlink_join_module(void *callback, const struct record *own) {
  struct state *s = offlink_unit.state;
  ((struct record *)offlink_unit.record)->modules = s->modules;
  s->modules[s->modules_joined] = own->fat_binary;
  s->modules[s->module_count + 1 + s->modules_joined++] = callback;
  offlink_register();
}
#endif

#ifdef _WIN32
#define CONSTRUCTORS ".CRT$XCA00101"
#else // GNU ld and gold sort equal priorities by name, and GCC pads its own to five digits.
#define CONSTRUCTORS ".init_array.00101"
#endif
__attribute__((used, section(CONSTRUCTORS))) static void (*const constructor)(void) = offlink_register;

#endif
