struct Shape {
  u32 size;
  __device__ static void *operator new(size_t, void *place) { return place; }
  __device__ virtual u32 area() const = 0;
  __device__ virtual u32 sides() const { return 0; }
};
struct Square : Shape {
  __device__ u32 area() const override;
  __device__ u32 sides() const override;
};
struct Line : Shape {
  __device__ u32 area() const override { return size; }
};
extern __device__ unsigned long space[128][2];
