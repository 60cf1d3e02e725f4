# Shared by every case, which runs in a fresh directory with TMPDIR inside it.
# Exit status: 0 pass, 1 fail, 2 broken set-up. The last line says why.
# Any command that fails without being checked (a compile, say) means broken set-up.

set -eE
export LC_ALL=C
WORK=$PWD
BIN=$LLVM_ROOT/bin
LIB=$LLVM_ROOT/lib
CUDA=$CUDA_12
CC=$BIN/clang
CXX=$BIN/clang++
AR=$BIN/llvm-ar

# ---- verdicts ---------------------------------------------------------------------------------

exec 9>&1 # verdicts reach the real output from any redirection
broken() { trap - ERR; echo "broken: $*" >&9; exit 2; }
fail() {
  [ "$PHASE" = trial ] || broken "control: $*"
  trap - ERR; echo "fail: $*" >&9; exit 1
}
trap '[ "$BASHPID" != $$ ] || broken "line $LINENO: $BASH_COMMAND"' ERR

# `control`: what follows shows that the expectation is fair. It links with LLVM's own tools,
#            and a failed check means broken set-up.
# `trial`:   what follows is judged, and links with offlink. This is the default.
# "${B[@]}" is what a driver's command needs for either.
control() { PHASE=control B=(); }
trial() { PHASE=trial B=(-B "$WORK/shims"); }
trial
ulimit -c 0

# ---- compiling: KIND_cc SOURCE [FLAG...] writes SOURCE's name with .o, unless -o is given -------

OMP=(-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu)
GPU=(--offload-new-driver -fgpu-rdc -nogpuinc -nogpulib)
HIP_ARCHS=gfx90a  # comma-separated; set for one command with `HIP_ARCHS=gfx908 hip_cc a.hip`
CUDA_ARCHS=sm_80

host_cc() { "$CC" -O1 -fPIC -c "$@"; }
omp_cc() { "$CC" "${OMP[@]}" -O1 -fPIC -c "$@"; }
hip_cc() { # gpu.h is included for the source
  "$CXX" -x hip "${GPU[@]}" --offload-arch="$HIP_ARCHS" -include "$WORK/gpu.h" -O1 -fPIC -c "$@"
}
cuda_cc() {
  "$CXX" -x cuda "${GPU[@]}" --offload-arch="$CUDA_ARCHS" --cuda-path="$CUDA" -Wno-unknown-cuda-version \
    --cuda-feature=+ptx80 -Xclang -target-sdk-version=12.0 -include "$WORK/gpu.h" -O1 -fPIC -c "$@"
}

cat >> gpu.h <<'END'
#define KERNEL extern "C" __global__ void
#define DEVICE extern "C" __device__ __attribute__((noinline))
END

# ---- linking: KIND_link ARGUMENT... must succeed; its messages are left in $WORK/link.log ------

first_error() { { grep -m1 -iE 'error|undefined|multiple|fatal|cannot' "$1" || tail -n1 "$1"; } | sed "s|$WORK/||g" | cut -c1-220; }

links() { # COMMAND...; any link command, judged
  local status=0
  "$@" > "$WORK/link.log" 2>&1 9>&- || status=$?
  if [ -n "${REFUSED:-}" ]; then
    [ $status != 0 ] || fail "the link succeeded but must be refused"
    if grep -qE 'Stack dump|PLEASE submit|panicked at|due to signal|Segmentation fault' "$WORK/link.log" || [ $status -gt 128 ]; then
      head -n20 "$WORK/link.log"; fail "the link crashed instead of giving an error"
    fi
  elif [ $status != 0 ]; then
    head -n20 "$WORK/link.log"; fail "link failed: $(first_error "$WORK/link.log")"
  fi
}
refused() { REFUSED=1 "$@"; } # `refused omp_link ...`: must end in an error, and not in a crash
link_says() { grep -qF -- "$1" "$WORK/link.log" || { head -n20 "$WORK/link.log"; fail "the link's messages do not name $1"; }; }

host_link() { links "$CC" "$@"; } # no wrapper: what the host linker does with ordinary code
omp_link() { links "$CC" "${B[@]}" "${OMP[@]}" -L"$LIB" -Wl,-rpath,"$LIB" "$@"; }
gpu_link() { links "$CC" "${B[@]}" --offload-link "$@"; } # adds no runtime: for -r
hip_link() { stub_runtime; gpu_link "$@" "${STUB[@]}"; }
cuda_link() { stub_runtime; PATH=$CUDA/bin:$PATH gpu_link --cuda-path="$CUDA" "$@" "${STUB[@]}"; }

# ---- running ------------------------------------------------------------------------------------

runs() { # PROGRAM ARGUMENT...; must exit 0; its output is left in $WORK/run.out and run.err
  local status=0
  { timeout 20 "$@" > "$WORK/run.out" 2> "$WORK/run.err" 9>&-; } 2>/dev/null || status=$?
  [ $status = 0 ] || { head -n20 "$WORK/run.err"; fail "$1 exited with $status: $(first_error "$WORK/run.err")"; }
}
prints() { # TEXT PROGRAM ARGUMENT...
  local want=$1; shift
  runs "$@"
  [ "$(cat "$WORK/run.out")" = "$want" ] || fail "$1 printed '$(tr '\n' ' ' < "$WORK/run.out" | sed 's/ $//')', not '${want//$'\n'/ }'"
}
no_temp_files() {
  local left; left=$(ls -A "$TMPDIR" | tr '\n' ' ')
  [ -z "$left" ] || fail "left in TMPDIR: $left"
}

# ---- a HIP and CUDA runtime that only records ----------------------------------------------------

STUB=("$WORK/stub/libgpustub.so" -Wl,-rpath,"$WORK/stub")
stub_runtime() {
  [ ! -e "$WORK/stub/libgpustub.so" ] || return 0
  mkdir -p "$WORK/stub"
  "$CC" "$SUPPORT/runtime.c" -w -fPIC -shared -Wl,-soname,libgpustub.so -o "$WORK/stub/libgpustub.so"
}

REC=$WORK/record
gpu_run() { # PROGRAM ARGUMENT...; runs it, and unpacks fat binary N into $REC/N/ARCH (.syms: what it defines)
  rm -rf "$REC"; mkdir "$REC"; : > "$REC/log"
  GPU_RECORD=$REC runs "$@"
  local file dir target arch image
  for file in "$REC"/*.hip "$REC"/*.cuda; do
    [ -e "$file" ] || continue
    dir=${file%.*}; mkdir "$dir"
    if [ "${file##*.}" = hip ]; then
      for target in $("$BIN/clang-offload-bundler" --list --type=o --input="$file" | grep amdgcn); do
        "$BIN/clang-offload-bundler" --unbundle --type=o --input="$file" --targets="$target" \
          --output="$dir/gfx${target#*-gfx}" || fail "cannot unbundle $target"
      done
    else
      (cd "$dir" && "$CUDA/bin/cuobjdump" -xelf all "$file" > /dev/null) || fail "cuobjdump cannot read the fat binary"
      for image in "$dir"/*.cubin; do
        [ -e "$image" ] || continue
        arch=${image%.cubin}; mv "$image" "$dir/${arch##*.}"
      done
    fi
    for image in "$dir"/*; do
      [ -e "$image" ] || continue
      "$BIN/llvm-readelf" -sW "$image" 2>/dev/null | awk '$1 ~ /^[0-9]+:$/ && !/ UND /{print $NF}' | sort -u > "$image.syms"
    done
  done
}

has_archs() { # ARCH...; these and no others are in the registered fat binaries
  local want got
  want=$(printf '%s\n' "$@" | sort -u | xargs)
  got=$(find "$REC" -name '*.syms' -printf '%f\n' | sed 's/\.syms$//' | sort -u | xargs)
  [ "$got" = "$want" ] || fail "images for '$got', not '$want'"
}
has_kernel() { # NAME ARCH...; registered, and defined for each ARCH in the fat binary it was registered with
  local name=$1 fatbins n arch; shift
  fatbins=$(awk -v name="$name" '$1 ~ /^(kernel|var|managed)$/ && $3 == name {print $2}' "$REC/log")
  [ -n "$fatbins" ] || fail "$name is not registered"
  for n in $fatbins; do for arch; do
    [ -e "$REC/$n/$arch" ] || fail "$name is registered with a fat binary that has no $arch image"
    grep -qxF -- "$name" "$REC/$n/$arch.syms" || fail "$name is registered but is not in the $arch image"
  done; done
}
has_var() { has_kernel "$@"; }
all_present() { # ARCH...; has_kernel for everything that was registered, which must be something
  local name names
  names=$(awk '$1 ~ /^(kernel|var|managed)$/ {print $3}' "$REC/log" | sort -u)
  [ -n "$names" ] || fail "nothing is registered"
  for name in $names; do has_kernel "$name" "$@"; done
}
lacks() { # NAME [ARCH]; not defined in any image (for ARCH)
  local found; found=$(cat /dev/null "$REC"/*/${2:-*}.syms 2>/dev/null | grep -cxF -- "$1") || true
  [ "$found" = 0 ] || fail "$1 is in ${2:+the }${2:-an} image and must not be"
}

image_holds() { # ARCH TEXT; a string literal shows which of two definitions was linked
  grep -qaF -- "$2" /dev/null "$REC"/*/"$1" 2>/dev/null || fail "the $1 image does not hold '$2'"
}
image_lacks() { ! grep -qaF -- "$2" /dev/null "$REC"/*/"$1" 2>/dev/null || fail "the $1 image holds '$2' and must not"; }
image_flags() { # ARCH TEXT...; the image's ELF header names each TEXT
  local arch=$1 flags text; shift
  flags=$("$BIN/llvm-readelf" -h "$REC"/*/"$arch" | sed -n 's/^ *Flags: *//p')
  for text; do [[ "$flags," = *" $text,"* ]] || fail "the $arch image is not marked $text: $flags"; done
}

# ---- ready-made pieces ----------------------------------------------------------------------------
# A unit NAME is NAME.o, with a function `int NAME(void)` that runs something on the device.

gpu_unit() { # hip|cuda NAME [FLAG...]; NAME() launches NAME_kernel
  local kind=$1 name=$2; shift 2
  cat > "$name.$kind" <<END
KERNEL ${name}_kernel(int *p) { *p += 1; }
extern "C" int $name() { ${name}_kernel<<<1, 1>>>(nullptr); return 0; }
END
  "${kind}_cc" "$name.$kind" "$@"
}
gpu_main() { # hip|cuda [UNIT...]; main.o launches main_kernel and calls each UNIT
  local kind=$1 name; shift
  { for name; do echo "extern \"C\" int $name();"; done
    echo 'KERNEL main_kernel(int *p) { *p = 1; }'
    echo "int main() { main_kernel<<<1, 1>>>(nullptr); ${*/%/();} }"
  } > "main.$kind"
  "${kind}_cc" "main.$kind"
}
omp_unit() { # NAME VALUE [FLAG...]; NAME() returns VALUE from a target region, or -1 if that ran on the host
  local name=$1 value=$2; shift 2
  cat > "$name.c" <<END
#include <omp.h>
int $name(void) {
  int x = 0;
#pragma omp target map(from : x)
  x = omp_is_initial_device() ? -1 : $value;
  return x;
}
END
  omp_cc "$name.c" "$@"
}
plain_main() { # UNIT...; main.o has no device code, and prints what each UNIT returns, one a line
  local name
  { echo 'int printf(const char *, ...);'
    for name; do echo "int $name(void);"; done
    echo 'int main(void) {'
    for name; do printf '  printf("%%d\\n", %s());\n' "$name"; done
    echo '}'
  } > main.c
  host_cc main.c
}

only_kernels() { # 'UNIT...' ARCH...; just these units' kernels are registered, and each is in one image per ARCH
  local want got arch name
  want=$(printf '%s_kernel\n' $1 | sort | xargs); shift
  for name in $want; do has_kernel "$name" "$@"; done
  got=$(awk '$1 == "kernel" {print $3}' "$REC/log" | sort | xargs)
  [ "$got" = "$want" ] || fail "registered '$got', not '$want'"
  for arch; do
    got=$(cat "$REC"/*/"$arch.syms" | grep -x '[a-z][a-z0-9_]*_kernel' | sort | xargs)
    [ "$got" = "$want" ] || fail "$arch code for '$got', not '$want'"
  done
  has_archs "$@"
}
hip_gives() { # 'UNIT...' ARGUMENT...; links and runs; only_kernels for $HIP_ARCHS
  local units=$1; shift
  rm -f app; hip_link "$@" -o app; gpu_run ./app; only_kernels "$units" ${HIP_ARCHS//,/ }
}
cuda_gives() {
  local units=$1; shift
  rm -f app; cuda_link "$@" -o app; gpu_run ./app; only_kernels "$units" ${CUDA_ARCHS//,/ }
}
host_takes() { # 'UNIT...' ARGUMENT...; a control for hip_gives: the host linker alone takes just these units
  local want got
  want=$(printf '%s_kernel\n' $1 | sort | xargs); shift
  stub_runtime; host_link "$@" "${STUB[@]}" -o host-only
  got=$("$BIN/llvm-nm" --defined-only -j host-only | grep -x '[a-z][a-z0-9_]*_kernel' | sort | xargs)
  [ "$got" = "$want" ] || fail "the host linker takes '$got', not '$want'"
}

embed() { # OBJECT FILE KEY=VALUE,...; an object with no host code that carries FILE as its device code
  "$BIN/clang-offload-packager" -o "$1.image" --image="file=$2,$3" 2>/dev/null
  "$CC" -x c /dev/null -c -Xclang -fembed-offload-object="$1.image" -o "$1"
}
omp_image() { # PROGRAM ARCH FILE; writes out the OpenMP image that PROGRAM carries for ARCH
  rm -f "$3"
  "$BIN/clang-offload-packager" "$1" --image="file=$3,arch=$2" 2>/dev/null && [ -s "$3" ] || fail "$1 has no $2 image"
}
