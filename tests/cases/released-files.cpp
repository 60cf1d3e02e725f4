// What offlink 0.1 wrote is linked and read by this one, also beside new device code.
//#run cp -r $RELEASED .
//#run offlink check released/0.1/library.so
//#shows OpenMP x86_64-pc-linux-gnu: 1 of 1
//#shows CUDA sm_80: 2 of 2
//#shows HIP gfx90a: 2 of 2
//#run offlink inspect released/0.1/library.so released/0.1/device.o
//#shows library.so: 3 images
//#shows device.o: 3 images
//
//#run $LINK main.o released/0.1/region.o released/0.1/amd.o released/0.1/nvidia.o released/0.1/device.o $OPENMP $RECORDER -o app
//#run ./app
//#shows hip kernel amd_kernel
//#shows cuda kernel nvidia_kernel
//#shows region gives 7
//
//#run $LINK main.o new.o released/0.1/library.a $OPENMP $RECORDER -o app
//#run offlink check --require-offlink app
//#shows HIP gfx90a: 3 of 3
//#run ./app
//#shows hip kernel amd_kernel
//#shows hip kernel new_kernel
//#shows cuda kernel nvidia_kernel
//#shows region gives 7
//
//#run $LINK main.o new.o released/0.1/relocatable.o $OPENMP $RECORDER -o app
//#run offlink check app
//#shows HIP gfx90a: 3 of 3
//#run ./app
//#shows cuda variable nvidia_variable
//#shows region gives 7
//--- new.hip
extern "C" __global__ void new_kernel() {}
//--- main.c
int printf(const char *, ...), region(void);
void amd(void), nvidia(void);
int main(void) {
  amd();
  nvidia();
  printf("region gives %d\n", region());
}
