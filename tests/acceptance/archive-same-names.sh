# A static library holds two members called util.o, from different directories, and an object has that name too.
# All three kernels must be linked.
. "$SUPPORT/lib.sh"

gpu_main hip one two three
for name in one two three; do mkdir $name; gpu_unit hip $name -o $name/util.o; done
"$AR" qc libfoo.a one/util.o two/util.o

hip_gives 'main one two three' main.o three/util.o libfoo.a
