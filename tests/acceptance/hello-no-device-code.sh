# A build passes --offload-link to every link, also to one with no device code at all.
# The program must be the one that the host linker makes alone, byte for byte.
. "$SUPPORT/lib.sh"

echo 'int answer(void) { return 42; }' > answer.c
host_cc answer.c; plain_main answer

control
host_link main.o answer.o -o plain
trial
gpu_link main.o answer.o -o app
prints 42 ./app
cmp -s plain app || fail "the program differs from the host linker's"
