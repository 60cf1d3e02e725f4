// The GPU's packet processor: one thread that serves all AQL queues.
#include "gpu.hpp"
#include <cstddef>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <map>
#include <mutex>
#include <thread>
#include <unistd.h>

namespace {
constexpr int POLL_MICROSECONDS = 300;
constexpr u8 AMD_PACKET_TYPE_PM4 = 1; // which AMD's public headers leave out

// All kinds start with the header and end with the completion signal.
union Packet {
  u16 header;
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t vendor;
};
static_assert(sizeof(Packet) == 64);

struct Queue {
  Packet *ring;
  u64 slots, *read_index, *write_index;
};

struct Queues {
  std::mutex lock;
  std::map<u32, Queue> by_id;
  u32 next_id = 0;
};

// Never destroyed: the thread runs until the process is gone.
Queues &queues = *new Queues;

// A signal's handle is its address.
i64 signal_value(hsa_signal_t signal) {
  return __atomic_load_n(&((amd_signal_t *)signal.handle)->value, __ATOMIC_ACQUIRE);
}

bool barrier_is_open(const hsa_barrier_and_packet_t &barrier, bool needs_all) {
  int given = 0, waiting = 0;
  for (hsa_signal_t signal : barrier.dep_signal)
    if (signal.handle) {
      given++;
      waiting += signal_value(signal) != 0;
    }
  return waiting == 0 || (!needs_all && waiting < given);
}

bool barrier_is_open(const hsa_amd_barrier_value_packet_t &barrier) {
  if (!barrier.signal.handle)
    return true;
  i64 value = signal_value(barrier.signal) & barrier.mask;
  switch (barrier.cond) {
  case HSA_SIGNAL_CONDITION_EQ:
    return value == barrier.value;
  case HSA_SIGNAL_CONDITION_NE:
    return value != barrier.value;
  case HSA_SIGNAL_CONDITION_LT:
    return value < barrier.value;
  default:
    return value >= barrier.value;
  }
}

// Does what the packet asks, unless it has to wait. Says whether it did.
bool execute(const Packet &packet, const Queue &queue, u64 id) {
  switch (u8 type = __atomic_load_n(&packet.header, __ATOMIC_ACQUIRE)) {
  case HSA_PACKET_TYPE_INVALID: // The write index moves before the packet is written.
    return false;
  case HSA_PACKET_TYPE_KERNEL_DISPATCH: {
    u8 *owner = (u8 *)queue.read_index - offsetof(amd_queue_t, read_dispatch_id);
    run_dispatch(packet.dispatch, (amd_queue_t *)owner, id);
    return true;
  }
  case HSA_PACKET_TYPE_BARRIER_AND:
  case HSA_PACKET_TYPE_BARRIER_OR:
    return barrier_is_open(packet.barrier, type == HSA_PACKET_TYPE_BARRIER_AND);
  case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
    if (packet.vendor.header.AmdFormat == HSA_AMD_PACKET_TYPE_BARRIER_VALUE)
      return barrier_is_open(packet.vendor);
    // The loader flushes the instruction cache, since it uses code addresses again.
    if (packet.vendor.header.AmdFormat == AMD_PACKET_TYPE_PM4)
      forget_code();
    return true;
  default:
    die("packet of type %d", type);
  }
}

// Handles the queue's next packet, if it is ready. Says whether it did.
bool serve_packet(Queue &queue) {
  u64 id = *queue.read_index;
  if (id >= __atomic_load_n(queue.write_index, __ATOMIC_ACQUIRE))
    return false;
  Packet &packet = queue.ring[id % queue.slots];
  u64 start = nanoseconds_now();
  if (!execute(packet, queue, id))
    return false;
  auto *signal = (amd_signal_t *)packet.dispatch.completion_signal.handle;
  packet.header = HSA_PACKET_TYPE_INVALID;
  __atomic_store_n(queue.read_index, id + 1, __ATOMIC_RELEASE);
  if (signal) {
    signal->start_ts = start;
    signal->end_ts = nanoseconds_now();
    __atomic_fetch_sub(&signal->value, 1, __ATOMIC_ACQ_REL);
    wake_host();
  }
  return true;
}

// Doorbells are plain memory, so the write indices are polled.
void serve_queues() {
  for (;;) {
    bool busy = false;
    {
      std::lock_guard guard(queues.lock);
      for (auto &[id, queue] : queues.by_id)
        busy |= serve_packet(queue);
    }
    if (!busy)
      usleep(POLL_MICROSECONDS);
  }
}
} // namespace

u32 create_queue(void *ring, u64 bytes, u64 *read_index, u64 *write_index) {
  std::lock_guard guard(queues.lock);
  u32 id = queues.next_id++;
  queues.by_id[id] = {(Packet *)ring, bytes / sizeof(Packet), read_index, write_index};
  if (id == 0)
    std::thread(serve_queues).detach();
  return id;
}

void destroy_queue(u32 id) {
  std::lock_guard guard(queues.lock);
  queues.by_id.erase(id);
}
