// Takes about 100 registers, unless it is limited.
extern "C" __global__ void main_kernel(volatile float *p) {
  float values[90], sum = 0;
#pragma unroll
  for (int i = 0; i < 90; i++) values[i] = p[i + 1];
  for (int round = 0; round < (int)p[0]; round++) {
#pragma unroll
    for (int i = 0; i < 90; i++) sum = sum * values[i] + 1;
  }
  p[0] = sum;
}

void launch() { main_kernel<<<1, 1024>>>(nullptr); }
