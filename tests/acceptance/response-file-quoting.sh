# A build passes inputs in a linker response file, with quotes, escaped spaces and a nested @file.
# The device code of every file that the host linker reads from it must be linked.
. "$SUPPORT/lib.sh"

gpu_main hip one two three
mkdir 'my objects'
for name in one two three; do gpu_unit hip $name -o "my objects/$name.o"; done
"$AR" rc 'my objects/libthree.a' 'my objects/three.o'
printf '%s\r\n' '"my objects/one.o"' '@inner.rsp' > outer.rsp
printf '%s\n' "my\\ objects/two.o	-L 'my objects'" -lthree > inner.rsp

control
host_takes 'main one two three' main.o -Wl,@outer.rsp
trial
hip_gives 'main one two three' main.o -Wl,@outer.rsp
hip_gives 'main one two three' main.o @outer.rsp
