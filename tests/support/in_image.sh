#!/bin/sh
# in_image.sh KIND DIRECTORY COMMAND...
# Builds a reproducible image of DIRECTORY, and runs COMMAND with that mounted on opt/, as a
# container runtime would. It needs a mount namespace of its own.
set -e
kind=$1 source=$2 time=1700000000
shift 2
PATH=$PATH:/usr/sbin:/sbin
rm -rf image upper work
mkdir -p opt lower upper work
find "$source" -exec touch -d @$time.5 {} +
case $kind in
*squash*) SOURCE_DATE_EPOCH=$time mksquashfs "$source" image -quiet -no-progress ;;
*erofs) mkfs.erofs --quiet image "$source" ;;
ext4)
  E2FSPROGS_FAKE_TIME=$time mke2fs -q -t ext4 -d "$source" image 4M >/dev/null
  for name in . $(ls "$source"); do debugfs -w -R "sif $name ctime @$time" image 2>/dev/null; done
  ;;
esac
case $kind in
squashfuse) squashfuse image opt ;;
overlay-*)
  mount -o loop,ro image lower
  mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none opt
  ;;
*) mount -o loop,ro image opt ;;
esac
trap 'umount opt' EXIT
"$@"
