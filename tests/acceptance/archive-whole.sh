# A user links a library of plug-ins that nothing refers to, with --whole-archive.
# All of its kernels must be linked and registered, though no object has device code.
. "$SUPPORT/lib.sh"

plain_main; gpu_unit hip foo; gpu_unit hip bar
"$AR" rc libplugins.a foo.o bar.o

hip_gives 'foo bar' main.o -Wl,--whole-archive libplugins.a -Wl,--no-whole-archive
