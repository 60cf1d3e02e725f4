# offlink shims ~/offlink --linker
# make && mpirun -n 2 ./ranks
#
# mpicc compiles with clang here, and links with the gcc that Open MPI was built with.
LDFLAGS += -B$(OFFLINK)

OFFLINK ?= $(HOME)/offlink
LLVM_LIB := $(shell llvm-config --libdir)
VPATH := ../openmp

ranks: ranks.o square.o
	mpicc $(LDFLAGS) $^ -L$(LLVM_LIB) -Wl,-rpath,$(LLVM_LIB) -lomptarget -lomp -o $@

%.o: %.c
	OMPI_CC=clang mpicc -O2 -fPIC -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -c $< -o $@
