// Nothing refers to this file.
extern "C" int puts(const char *);
extern "C" __global__ void plugin_kernel(int *p) { *p = 1; }
void launch_plugin() { plugin_kernel<<<1, 1>>>(nullptr); }
static int added = puts("the plugin is here");
