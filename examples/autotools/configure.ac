# offlink shims ~/offlink --linker
# autoreconf -i && ./configure CC="clang -B$HOME/offlink" && make
#
# -B belongs in CC: libtool takes it out of LDFLAGS when it links a library.
AC_INIT([example], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AC_PROG_CC
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
