// Preloaded into a link, this has the script $SABOTAGE run in place of the tool $SABOTAGED, with the
// tool's command line as its arguments. To the cache it is the real tool, with or without a script.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void sabotage(int argc, char **argv) {
  char *script = getenv("SABOTAGE"), *tool = getenv("SABOTAGED"), *name = strrchr(argv[0], '/');
  if (!script || !tool || !name || strcmp(name + 1, tool) != 0 || strcmp(argv[argc - 1], "--version") == 0)
    return;
  char **arguments = calloc(argc + 2, sizeof *arguments);
  arguments[0] = strdup(script);
  memcpy(arguments + 1, argv, argc * sizeof *argv);
  unsetenv("SABOTAGE");
  execv(arguments[0], arguments);
}
