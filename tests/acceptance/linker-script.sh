# A user's inputs are listed in a linker script: INPUT in a file on the link line, or GROUP in a
# libfoo.so that is really a script. The device code of the files it names must be linked.
. "$SUPPORT/lib.sh"

gpu_main hip foo bar; gpu_unit hip foo; gpu_unit hip bar
"$AR" rc libfoo_impl.a foo.o; "$AR" rc libbar.a bar.o
echo 'INPUT(foo.o "bar.o")' > objects.ld
echo '/* stands in for a library */ GROUP ( libfoo_impl.a -lbar AS_NEEDED ( -lm ) )' > libfoo.so

control
host_takes 'main foo bar' main.o objects.ld
host_takes 'main foo bar' main.o -L. -lfoo
hip_gives 'main foo bar' main.o foo.o bar.o
trial
hip_gives 'main foo bar' main.o objects.ld
hip_gives 'main foo bar' main.o -L. -lfoo
