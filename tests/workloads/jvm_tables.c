/* The least that looks like a JVM's tables, for a fuzzer to start from. It is never run. */
static long threads = 2, version = 21, flag_count = 1, is_set = 1;
static const void *flag[] = {"UseCompressedOops", &is_set}, *flags = flag;

static const struct entry {
    const char *type, *field;
    long offset;
    const void *address;
} fields[] = {{"Threads", "_number_of_threads", 0, &threads},
              {"Abstract_VM_Version", "_vm_major_version", 0, &version},
              {"JVMFlag", "flags", 0, &flags},
              {"JVMFlag", "numFlags", 0, &flag_count},
              {"JVMFlag", "_addr", 8, 0},
              {"CodeCache", "_heaps", 0, &flags},
              {0}},
  types[] = {{"JVMFlag", 0, sizeof(flag), 0}, {0}};

const struct entry *gHotSpotVMStructs = fields, *gHotSpotVMTypes = types;
long gHotSpotVMStructEntryArrayStride = sizeof(struct entry);
long gHotSpotVMTypeEntryArrayStride = sizeof(struct entry);
long gHotSpotVMStructEntryFieldNameOffset = 8;
long gHotSpotVMStructEntryOffsetOffset = 16;
long gHotSpotVMTypeEntrySizeOffset = 16;
long gHotSpotVMStructEntryAddressOffset = 24;
