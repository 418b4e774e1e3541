// A stand-in for libnvidia-ml with NVML's layouts. It has two H100s, which it lists against PCI order.
// FAKE_NVML or -DWORDS holds words that change it: mig, mixed, lost, denied, alldenied, exclusive, mismatch, hog, jetson.
// Each start adds a line to the file that FAKE_NVML_LOG names. -DOLD leaves out the newer calls.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7, LOST = 15, MISMATCH = 18, BAD_STRUCT = 25 };
#define GIB (1ULL << 30)

typedef struct {
  const char *uuid;
  unsigned domain, bus, instance, multiprocessors;
  uint64_t total, used, uncorrectable;
} device;

static device devices[] = {
    {"GPU-bbbbbbbb-0000-0000-0000-000000000002", 1, 0x0b, 0, 132, 80 * GIB, 2 << 20, 0},
    {"GPU-aaaaaaaa-0000-0000-0000-000000000001", 0, 0x9a, 0, 132, 80 * GIB, 1 << 20, 0},
    {"MIG-cccccccc-0000-0000-0000-000000000003", 1, 0x0b, 2, 60, 40 * GIB, 3 << 20, 0},
    {"MIG-dddddddd-0000-0000-0000-000000000004", 1, 0x0b, 5, 32, 20 * GIB, 4 << 20, 0},
};
// The card that the words affect. It is the second in PCI order.
static device *const odd = devices;

#ifndef WORDS
#define WORDS getenv("FAKE_NVML")
#endif
static int has(const char *word) { return WORDS && strstr(WORDS, word); }

static int copy(char *out, unsigned size, const char *text) {
  if (size <= strlen(text)) return TOO_SMALL;
  memset(out, 0, size);
  strcpy(out, text);
  return OK;
}

static int hand(device *d, device **out) {
  if (d == odd && has("lost")) return LOST;
  if (has("alldenied") || (d == odd && has("denied"))) return NO_PERMISSION;
  *out = d;
  return OK;
}

int nvmlInit_v2(void) {
  FILE *log = getenv("FAKE_NVML_LOG") ? fopen(getenv("FAKE_NVML_LOG"), "a") : NULL;
  if (log) fputs("start\n", log), fclose(log);
  if (has("hog")) odd->used = 30 * GIB, odd->uncorrectable = 3;
  return has("mismatch") ? MISMATCH : OK;
}

int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return copy(out, size, "580.65.06"); }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { return *out = 12080, OK; }
int nvmlDeviceGetCount_v2(unsigned *out) { return *out = has("jetson") ? 1 : 2, OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device **out) { return index < 2 ? hand(devices + index, out) : INVALID; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, device **out) {
  unsigned domain, bus;
  if (sscanf(address, "%x:%x", &domain, &bus) != 2) return INVALID;
  for (int i = 0; i < 2; i++)
    if (devices[i].domain == domain && devices[i].bus == bus) return hand(devices + i, out);
  return NOT_FOUND;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, device **out) {
  for (int i = 0; i < 4; i++)
    if (strcmp(devices[i].uuid, uuid) == 0) return hand(devices + i, out);
  return NOT_FOUND;
}

static int is_older_model(device *d) { return d == odd && has("mixed"); }
int nvmlDeviceGetUUID(device *d, char *out, unsigned size) { return copy(out, size, d->uuid); }
int nvmlDeviceGetName(device *d, char *out, unsigned size) { return copy(out, size, is_older_model(d) ? "NVIDIA A100" : "NVIDIA H100"); }
int nvmlDeviceGetCudaComputeCapability(device *d, int *major, int *minor) { return *major = is_older_model(d) ? 8 : 9, *minor = 0, OK; }
int nvmlDeviceGetComputeMode(device *d, int *out) { return *out = d == odd && has("exclusive") ? 3 : 0, OK; }

typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char address[32]; } pci;
_Static_assert(sizeof(pci) == 68, "nvmlPciInfo_t");
int nvmlDeviceGetPciInfo_v3(device *d, pci *out) {
  if (has("jetson")) return UNSUPPORTED;
  return *out = (pci){"x", d->domain, d->bus, 0, ~0u, ~0u, "x"}, OK;
}

typedef struct { uint64_t total, free, used; } memory;
int nvmlDeviceGetMemoryInfo(device *d, memory *out) { return *out = (memory){d->total, d->total - d->used - 512, d->used + 512}, OK; }

typedef struct { unsigned gpu, memory; } rates;
int nvmlDeviceGetUtilizationRates(device *d, rates *out) {
  if (d == odd && has("mig")) return UNSUPPORTED;
  return *out = (rates){d == odd ? 20 : 10, 99}, OK;
}

int nvmlDeviceGetTotalEccErrors(device *d, int uncorrected, int aggregate, uint64_t *out) {
  return *out = uncorrected && !aggregate ? d->uncorrectable : 999, OK;
}

#ifndef OLD
// The file that FAKE_NVML_PROCESSES names has a line of "PID BYTES" for each process on the second card.
typedef struct { unsigned pid; uint64_t memory; unsigned instances[2]; } process;
_Static_assert(sizeof(process) == 24, "nvmlProcessInfo_t");
int nvmlDeviceGetComputeRunningProcesses_v3(device *d, unsigned *count, process *out) {
  FILE *file = d == odd && getenv("FAKE_NVML_PROCESSES") ? fopen(getenv("FAKE_NVML_PROCESSES"), "r") : NULL;
  unsigned room = *count;
  for (*count = 0; file && *count < room && fscanf(file, "%u %lu", &out->pid, &out->memory) == 2; out++) ++*count;
  if (file) fclose(file);
  return OK;
}

int nvmlDeviceGetNumGpuCores(device *d, unsigned *out) { return *out = is_older_model(d) ? 6912 : 16896, OK; }

typedef struct { unsigned version; uint64_t total, reserved, free, used; } memory_v2;
int nvmlDeviceGetMemoryInfo_v2(device *d, memory_v2 *out) {
  if (out->version != (sizeof *out | 2 << 24)) return BAD_STRUCT;
  return *out = (memory_v2){out->version, d->total, 512, d->total - d->used - 512, d->used}, OK;
}

int nvmlDeviceGetMigMode(device *d, unsigned *current, unsigned *pending) { return *current = d == odd && has("mig"), *pending = 1, OK; }
int nvmlDeviceGetMaxMigDeviceCount(device *d, unsigned *out) { return *out = 7, OK; }
int nvmlDeviceGetGpuInstanceId(device *d, unsigned *out) { return *out = d->instance, OK; }
int nvmlDeviceGetComputeInstanceId(device *d, unsigned *out) { return *out = 0, OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(device *d, unsigned slot, device **out) {
  if (slot != 0 && slot != 3) return NOT_FOUND;
  return *out = devices + (slot ? 3 : 2), OK;
}

typedef struct { unsigned multiprocessors, engines[5], slices[2]; uint64_t megabytes; } attributes;
int nvmlDeviceGetAttributes_v2(device *d, attributes *out) {
  return *out = (attributes){.multiprocessors = d->multiprocessors, .megabytes = d->total >> 20}, OK;
}
#endif
