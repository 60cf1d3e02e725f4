// Preloaded, this makes a program believe that it may run on 192 cores.
#define _GNU_SOURCE
#include <sched.h>

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set) {
  CPU_ZERO_S(size, set);
  for (int cpu = 0; cpu < 192; cpu++) CPU_SET_S(cpu, size, set);
  return 0;
}
