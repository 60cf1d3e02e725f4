# Shared by the split-* cases, which source it after lib.sh.
# Each case is a job of eight files that own kernels, and a few more, built around one hazard.
# A case passes whether the job is split or stays whole: it judges the result alone.

export OFFLINK_SPLIT=max
FILES=(0 1 2 3 4 5 6 7)

# Work that the optimiser cannot remove, different in each file. It leaves `s` between 0 and 1.
BUSY='for (int j = 0; j < n; j++) {
  s = s * (3.6f + N * 0.01f) * (1 - s);
  if (s > 0.8f) s = (s + j % 7 * 0.01f) / (1.3f + s); else s = (s * s + 0.3f) / (1.1f + s * (j % 3));
}'

# ---- the host device: these programs really run --------------------------------------------------

device_cc() { omp_cc -foffload-lto -O2 -fno-exceptions "$@"; }
device_link() { omp_link -foffload-lto -O2 -fuse-ld=lld "$@"; }

omp_file() { # N DECLARATIONS STATEMENTS; kN.o, whose `long workN(long x)` runs STATEMENTS on the device and returns r
  cat > "k$1.cpp" <<END
#define N $1
#pragma omp begin declare target
$2
#pragma omp end declare target
long work$1(long x) {
  long r = 0; int n = 100; float s = 0.4f;
#pragma omp target map(tofrom : r, s)
  { $BUSY
    $3 }
  return s > 0 && s < 1 ? r : -999;
}
END
  device_cc "k$1.cpp"
}
omp_files() { local i; for i in "${FILES[@]}"; do omp_file "$i" "$@"; done; }
omp_support() { # NAME; NAME.o from standard input, all of it for the device too
  { echo '#pragma omp begin declare target'; cat; echo '#pragma omp end declare target'; } > "$1.cpp"
  device_cc "$1.cpp"
}
omp_main() { # DECLARATIONS STATEMENTS; main.o, in which all(x) prints workN(x) for each file in turn
  cat > main.cpp <<END
#include <stdio.h>
long $(printf 'work%s(long),' "${FILES[@]}") (*work[])(long) = {$(printf 'work%s,' "${FILES[@]}")};
static void all(long x) { for (int i = 0; i < 8; i++) printf("%ld%c", work[i](x), i < 7 ? ' ' : '\n'); }
$1
int main() { $2 }
END
  device_cc main.cpp
}

# ---- GPUs: these images are inspected --------------------------------------------------------------

gpu_file() { # hip|cuda N DECLARATIONS STATEMENTS [FLAG...]; kN.o, whose kernel `workN(int *p)` runs STATEMENTS
  cat > "k$2.gpu" <<END
#define N $2
$3
KERNEL work$2(int *p) {
  int n = p[9]; float s = p[8] * 0.01f;
  $BUSY
  p[7] = s * 100;
  $4
}
END
  "$1_cc" "k$2.gpu" -foffload-lto -O2 "${@:5}"
}
gpu_files() { local i; for i in "${FILES[@]}"; do gpu_file "$1" "$i" "${@:2}"; done; }
gpu_support() { cat > "$2.gpu"; "$1_cc" "$2.gpu" -foffload-lto -O2 "${@:3}"; } # hip|cuda NAME [FLAG...], from standard input

gpu_image() { # hip|cuda ARGUMENT...; links k*.o and the rest, and sets IMAGE to the one device image
  local arch=$HIP_ARCHS images flags=()
  [ "$1" = hip ] || arch=$CUDA_ARCHS
  # LLVM 22's wrapper makes PTX too new for the toolkit unless its device compiler is told of it
  [ "$1" = hip ] || [ "$LLVM" = 19 ] || flags=(-Wl,--device-compiler=--cuda-path="$CUDA")
  [ -e main.o ] || { echo 'int main(void) { return 0; }' > main.c; host_cc main.c; }
  "$1_link" -foffload-lto -O2 "${flags[@]}" main.o k?.o "${@:2}" -o app
  gpu_run ./app
  all_present "$arch"
  images=("$REC"/*/"$arch")
  [ ${#images[@]} = 1 ] || fail "${#images[@]} images for $arch: variables are not shared between images"
  IMAGE=${images[0]}
}

symbols() { # the defined entries of IMAGE's full symbol table: SIZE TYPE BINDING VISIBILITY NAME
  "$BIN/llvm-readelf" -sW "$IMAGE" | awk '/^Symbol table/ {on = /\.symtab/}
    on && $1 ~ /^[0-9]+:$/ && !/ UND / {print $3, $4, $5, $6, $NF}'
}
exports() { # what the runtime can look up in an AMDGPU IMAGE
  "$BIN/llvm-readelf" --dyn-syms -W "$IMAGE" | awk '$1 ~ /^[0-9]+:$/ && NF == 8 {print $8, $4, ($7 == "UND" ? "undefined" : "")}' | sort
}
stored_once() { # TEXT...; exactly one variable has TEXT in its name (a splitter may rename a local one)
  local text count
  for text; do
    count=$(symbols | awk -v text="$text" '$2 != "FUNC" && $2 != "SECTION" && $1 > 0 && index($5, text) {n++} END {print n + 0}')
    [ "$count" = 1 ] || fail "the image has $count copies of the variable $text"
  done
}
kernel_field() { # KERNEL FIELD; from IMAGE's AMDGPU metadata, one line for each record of that kernel
  "$BIN/llvm-readelf" --notes "$IMAGE" | awk -v kernel="$1" -v field=".$2:" '
    function flush() { if (name == kernel) print value; name = value = "" }
    /^ *(- )?\./ { column = index($0, ".") }
    /amdhsa\.kernels:/ { flush(); top = 0; next }
    /^ *- \./ && !top { top = column }
    /^ *- \./ && column == top { flush() }
    /^ *(- )?\./ && column == top { if ($(NF - 1) == ".name:") name = $NF; if ($(NF - 1) == field) value = $NF }
    END { flush() }'
}
described_once() { # KERNEL...; one metadata record and one descriptor each
  local kernel count
  for kernel; do
    count=$(kernel_field "$kernel" symbol | wc -l)
    [ "$count" = 1 ] || fail "$kernel has $count metadata records"
    [ "$(exports | grep -cxF "$kernel.kd OBJECT ")" = 1 ] || fail "$kernel has no exported descriptor"
  done
}
at_least() { # KERNEL FIELD NUMBER
  local value; value=$(kernel_field "$1" "$2")
  [ "$value" -ge "$3" ] 2>/dev/null || fail "$1 has $2 $value, and what it calls needs $3"
}
