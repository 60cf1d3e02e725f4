lib_LTLIBRARIES = libsum.la
libsum_la_SOURCES = ../library/sum.c ../openmp/square.c
libsum_la_CFLAGS = -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
# libtool also takes out the option that makes clang add this.
libsum_la_LIBADD = -lomptarget

bin_PROGRAMS = openmp
openmp_SOURCES = main.c
openmp_LDADD = libsum.la
