// Reads a HIP fat binary through the calls that AMD's runtime makes: comgr FILE ISA.
// Prints the name of each kernel that the runtime would find.
#include <amd_comgr/amd_comgr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(name, ...)                                                                            \
  if (amd_comgr_##name(__VA_ARGS__) != AMD_COMGR_STATUS_SUCCESS)                                   \
  fprintf(stderr, #name " failed\n"), exit(1)

static amd_comgr_data_t data_of(amd_comgr_data_kind_t kind, const char *bytes, size_t size) {
  amd_comgr_data_t data;
  CALL(create_data, kind, &data);
  CALL(set_data, data, size, bytes);
  CALL(set_data_name, data, "bundle.o");
  return data;
}

static amd_comgr_data_t from_plain(const char *bytes, size_t size, const char *isa) {
  amd_comgr_code_object_info_t found = {isa, 0, 0};
  CALL(lookup_code_object, data_of(AMD_COMGR_DATA_KIND_FATBIN, bytes, size), &found, 1);
  return data_of(AMD_COMGR_DATA_KIND_EXECUTABLE, bytes + found.offset, found.size);
}

static amd_comgr_data_t from_compressed(const char *bytes, size_t size, const char *isa) {
  char id[200];
  const char *ids[] = {id};
  snprintf(id, sizeof id, "hipv4-%s", isa);
  amd_comgr_data_set_t input, output;
  amd_comgr_action_info_t action;
  amd_comgr_data_t image;
  CALL(create_data_set, &input);
  CALL(create_data_set, &output);
  CALL(data_set_add, input, data_of(AMD_COMGR_DATA_KIND_OBJ_BUNDLE, bytes, size));
  CALL(create_action_info, &action);
  CALL(action_info_set_bundle_entry_ids, action, ids, 1);
  CALL(do_action, AMD_COMGR_ACTION_UNBUNDLE, action, input, output);
  CALL(action_data_get_data, output, AMD_COMGR_DATA_KIND_EXECUTABLE, 0, &image);
  return image;
}

int main(int argc, char **argv) {
  static char bytes[1 << 24];
  size_t size = fread(bytes, 1, sizeof bytes, fopen(argv[1], "rb")), count;
  amd_comgr_data_t image = (memcmp(bytes, "CCOB", 4) ? from_plain : from_compressed)(bytes, size, argv[2]);
  amd_comgr_metadata_node_t all, kernels, kernel, name;
  CALL(get_data_metadata, image, &all);
  CALL(metadata_lookup, all, "amdhsa.kernels", &kernels);
  CALL(get_metadata_list_size, kernels, &count);
  for (size_t i = 0; i < count; i++) {
    char text[1000];
    size_t length = sizeof text;
    CALL(index_list_metadata, kernels, i, &kernel);
    CALL(metadata_lookup, kernel, ".name", &name);
    CALL(get_metadata_string, name, &length, NULL);
    CALL(get_metadata_string, name, &length, text);
    puts(text);
  }
}
