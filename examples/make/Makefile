# offlink shims ~/offlink --linker
# make
#
# Clang and flang compile; g++ and gfortran link.
LDFLAGS += -B$(OFFLINK)

OFFLINK ?= $(HOME)/offlink
LLVM_LIB := $(shell llvm-config --libdir)
OFFLOAD := -O2 -fPIC -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
LDLIBS := -L$(LLVM_LIB) -Wl,-rpath,$(LLVM_LIB) -lomptarget -lomp
FLANG_RUNTIME := $(wildcard $(shell clang -print-resource-dir)/lib/*/libflang_rt.runtime.a)
VPATH := ../openmp

all: openmp fortran

openmp: main.o libsquare.a
	g++ $(LDFLAGS) $^ $(LDLIBS) -o $@

fortran: sum.o cpu_device.o
	gfortran $(LDFLAGS) $^ $(FLANG_RUNTIME) $(LDLIBS) -o $@

libsquare.a: square.o
	ar rcs $@ $^

%.o: %.c
	clang $(OFFLOAD) -c $< -o $@

%.o: %.f90
	flang $(OFFLOAD) -c $< -o $@
