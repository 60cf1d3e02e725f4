# A build is cancelled: SIGTERM goes to the link's process group while the host linker is running.
# No temporary file may be left.
. "$SUPPORT/lib.sh"

gpu_main hip
printf '#!/bin/sh\n: > "%s/started"\nexec sleep 15\n' "$WORK" > slow-ld; chmod +x slow-ld
soon() { local i; for ((i = 0; i < $1 * 50; i++)); do eval "$2" && return; sleep 0.02; done; }
cancel() {
  rm -f started
  setsid "$@" --ld-path="$WORK/slow-ld" main.o -o app > link.log 2>&1 9>&- &
  local group=$!
  soon 15 '[ -e started ] || ! kill -0 $group 2>/dev/null'
  kill -TERM -- -$group 2>/dev/null || true
  wait $group 2>/dev/null || true
  [ -e started ] || fail "the host linker never started: $(first_error link.log)"
  soon 1 '[ -z "$(ls -A "$TMPDIR")" ]'
  no_temp_files
}

control
cancel "$CC"
trial
cancel "$CC" "${B[@]}" --offload-link
