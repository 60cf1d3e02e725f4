# A user compiles files with no kernels as CUDA, so their cubins are empty, and adds plain objects.
# The link must succeed with and without a kernel among them, and stay silent.
. "$SUPPORT/lib.sh"

: > empty.cu; echo 'int main() {}' > hostonly.cu; : > plain.c
cuda_cc empty.cu; cuda_cc hostonly.cu; host_cc plain.c; gpu_main cuda

cuda_gives main empty.o plain.o main.o
[ ! -s link.log ] || fail "the link printed: $(head -n1 link.log)"
cuda_link hostonly.o empty.o plain.o -o nothing
gpu_run ./nothing
