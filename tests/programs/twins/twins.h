extern __device__ u32 calls[THREADS];
__device__ u32 counted(u32 x);
static __device__ u32 own[THREADS];
static __constant__ const u32 SQUARES[4] = {0, 1, 4, 9};

// No instance depends on its tag.
template <class Tag> KERNEL(calling) { out[TID] = counted(TID) + SQUARES[TID & 3]; }

// These instances have one text too, but each file has its own `own`.
template <class Tag> KERNEL(with_a_static) { out[TID] = own[TID] += 5; }

extern __shared__ u32 exchange[];
template <class Tag> static KERNEL(reversing) {
  exchange[TID] = TID * 3;
  SYNC();
  out[TID] = exchange[THREADS - 1 - TID];
}
