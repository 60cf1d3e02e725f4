# A user packages hand-written PTX into an object, and a kernel calls the function in it.
# The PTX must be assembled and linked, as if the user had run ptxas first.
. "$SUPPORT/lib.sh"

cat > main.cu <<'END'
DEVICE int answer();
KERNEL main_kernel(int *p) { *p = answer(); }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END
cat > answer.s <<'END'
.version 8.0
.target sm_80
.address_size 64
.visible .func (.param .b32 result) answer() {
  st.param.b32 [result], 42;
  ret;
}
END
cuda_cc main.cu
"$CUDA/bin/ptxas" -c -arch sm_80 answer.s -o answer.cubin
embed cubin.o answer.cubin triple=nvptx64-nvidia-cuda,arch=sm_80,kind=cuda
embed ptx.o answer.s triple=nvptx64-nvidia-cuda,arch=sm_80,kind=cuda

control
cuda_gives main main.o cubin.o
trial
cuda_gives main main.o ptx.o
