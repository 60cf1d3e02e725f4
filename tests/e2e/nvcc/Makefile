NVCC = nvcc
FLAGS = -gencode arch=compute_80,code=[sm_80,lto_80] -gencode arch=compute_90,code=[sm_90,lto_90]

%.o: %.cu
	$(NVCC) $(FLAGS) -dc $< -o $@

whole: lto_main.o twice.o
	$(NVCC) -arch=sm_80 -dlto $^ -o $@

# Compiles and links at once, and hides an object from nvcc, as Kokkos's nvcc_wrapper does.
at_once: lto_main.cu twice.o
	$(NVCC) -rdc=true -arch=sm_90 -ccbin g++ -Xlinker twice.o -x cu lto_main.cu -o $@

in_steps: lto_main.o twice.o
	$(NVCC) -arch=sm_80 -dlink $^ -o dlink.o
	$(NVCC) -arch=sm_80 $^ dlink.o -o $@
