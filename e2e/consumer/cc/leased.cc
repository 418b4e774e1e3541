#include <stdlib.h>

const char *LeasedGpus() { return getenv("GPUSHARD_LEASED_GPUS"); }
