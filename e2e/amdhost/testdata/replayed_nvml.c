// A stand-in for libnvidia-ml that gives the answers in host.h, which Replay writes from a bundle.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "host.h"

enum { OK = 0, UNSUPPORTED = 3, NOT_FOUND = 6, LOST = 15 };

// A negative figure is one that the real library did not give.
typedef struct {
  enum { END, CARD, MIG_CARD, LOST_CARD, INSTANCE } kind;
  const char *uuid, *name, *address;
  int capability, multiprocessors;
  bool lost_since_listed;
  int64_t total, used, busy, uncorrectable;
} device;

// A card's instances follow it.
static device devices[] = {DEVICES{END}};
#define EACH(d) for (device *d = devices; d->kind != END; d++)

static int copy(char *out, unsigned size, const char *text) { return snprintf(out, size, "%s", text), OK; }
static int status(device *d, int64_t figure) { return d->lost_since_listed ? LOST : figure < 0 ? UNSUPPORTED : OK; }

int nvmlInit_v2(void) { return OK; }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return copy(out, size, DRIVER); }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { return *out = CUDA, CUDA ? OK : UNSUPPORTED; }

int nvmlDeviceGetCount_v2(unsigned *out) {
  *out = 0;
  EACH(d) *out += d->kind != INSTANCE;
  return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device **out) {
  EACH(d) if (d->kind != INSTANCE && index-- == 0) return *out = d, d->kind == LOST_CARD ? LOST : OK;
  return NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, device **out) {
  EACH(d) if (d->address && strcmp(d->address, address) == 0) return *out = d, OK;
  return NOT_FOUND;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, device **out) {
  EACH(d) if (d->uuid && strcmp(d->uuid, uuid) == 0) return *out = d, OK;
  return NOT_FOUND;
}

int nvmlDeviceGetUUID(device *d, char *out, unsigned size) { return copy(out, size, d->uuid); }
int nvmlDeviceGetName(device *d, char *out, unsigned size) { return copy(out, size, d->name); }
int nvmlDeviceGetCudaComputeCapability(device *d, int *major, int *minor) { return *major = d->capability / 10, *minor = d->capability % 10, OK; }

int nvmlDeviceGetNumGpuCores(device *d, unsigned *out) {
  int c = d->capability;
  return *out = d->multiprocessors * (c < 40 ? 192 : c == 60 || c / 10 == 7 || c == 80 ? 64 : 128), OK;
}

typedef struct { char legacy[16]; unsigned domain, bus, device; } pci;
int nvmlDeviceGetPciInfo_v3(device *d, pci *out) {
  return sscanf(d->address, "%x:%x:%x", &out->domain, &out->bus, &out->device) == 3 ? OK : UNSUPPORTED;
}

typedef struct { uint64_t total, free, used; } memory;
int nvmlDeviceGetMemoryInfo(device *d, memory *out) {
  uint64_t used = d->used < 0 ? 0 : d->used;
  if (d->total < 0) return UNSUPPORTED;
  return *out = (memory){d->total, d->total - used, used}, OK;
}

int nvmlDeviceGetUtilizationRates(device *d, unsigned *out) { return *out = d->busy, status(d, d->busy); }
int nvmlDeviceGetTotalEccErrors(device *d, int uncorrected, int aggregate, uint64_t *out) { return *out = d->uncorrectable, status(d, d->uncorrectable); }

int nvmlDeviceGetMigMode(device *d, unsigned *current, unsigned *pending) { return *current = *pending = d->kind == MIG_CARD, OK; }

int nvmlDeviceGetMaxMigDeviceCount(device *d, unsigned *out) {
  for (*out = 0; d[*out + 1].kind == INSTANCE;) ++*out;
  return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(device *d, unsigned slot, device **out) { return *out = d + slot + 1, OK; }
int nvmlDeviceGetGpuInstanceId(device *d, unsigned *out) { return *out = d - devices, OK; }
int nvmlDeviceGetComputeInstanceId(device *d, unsigned *out) { return *out = 0, OK; }
int nvmlDeviceGetAttributes_v2(device *d, unsigned *multiprocessors) { return *multiprocessors = d->multiprocessors, OK; }
