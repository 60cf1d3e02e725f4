// The functions of libc and libdrm that this preloaded library replaces, so that the real HSA
// runtime finds one GPU and talks to driver.cpp.
#include "gpu.hpp"
#include <cstdarg>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <string_view>
#include <sys/ioctl.h>
#include <unistd.h>

// The C library's function that ours of the same name hides.
#define REAL(name) static auto real = (decltype(&name))dlsym(RTLD_NEXT, #name)

constexpr int STOPPED = 70; // the exit status that the tests know
std::string arch;
static int kfd = -1;

void die(const char *format, ...) {
  va_list list;
  va_start(list, format);
  fflush(stdout);
  fputs("simulator: ", stderr);
  vfprintf(stderr, format, list);
  fputc('\n', stderr);
  _exit(STOPPED);
}

// Sends the driver's sysfs directory to the one that the tests wrote. `storage` owns the result.
static const char *redirect(const char *path, std::string &storage) {
  constexpr std::string_view topology = "/sys/devices/virtual/kfd/kfd/topology";
  if (!path || !std::string_view(path).starts_with(topology))
    return path;
  storage = std::string(getenv("SIMULATOR_TOPOLOGY")) + (path + topology.size());
  return storage.c_str();
}

// Both device files are /dev/zero, so that mapping them gives ordinary memory.
static int open_file(const char *path, int flags, int mode) {
  if (!strcmp(path, "/dev/kfd")) {
    arch = getenv("SIMULATOR_ARCH");
    kfd = openat(AT_FDCWD, "/dev/zero", O_RDWR | O_CLOEXEC);
    return kfd;
  }
  if (!strcmp(path, "/dev/dri/renderD128"))
    path = "/dev/zero";
  return openat(AT_FDCWD, path, flags, mode);
}

extern "C" {
int open(const char *path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  return open_file(path, flags, va_arg(list, int));
}

int open64(const char *path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  return open_file(path, flags, va_arg(list, int));
}

FILE *fopen(const char *path, const char *mode) {
  REAL(fopen);
  std::string storage;
  return real(redirect(path, storage), mode);
}

FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }

DIR *opendir(const char *path) {
  REAL(opendir);
  std::string storage;
  return real(redirect(path, storage));
}

int ioctl(int fd, unsigned long request, ...) noexcept {
  REAL(ioctl);
  va_list list;
  va_start(list, request);
  void *argument = va_arg(list, void *);
  if (fd == kfd && _IOC_TYPE(request) == AMDKFD_IOCTL_BASE)
    return kfd_ioctl(_IOC_NR(request), argument);
  return real(fd, request, argument);
}

// What the runtime asks of libdrm. A device's handle is its file descriptor.
int drmOpenRender(int) { return open_file("/dev/zero", O_RDWR, 0); }

int amdgpu_device_initialize(int fd, u32 *, u32 *, void **device) {
  *device = (void *)(long)fd;
  return 0;
}

int amdgpu_device_deinitialize(void *) { return 0; }

int amdgpu_device_get_fd(void *device) { return dup((long)device); }

const char *amdgpu_get_marketing_name(void *) { return "stand-in"; }

// The clock rates among the first fields must not be zero.
int amdgpu_query_gpu_info(void *, u32 *info) {
  std::fill_n(info, 16, 100000);
  return 0;
}
}
