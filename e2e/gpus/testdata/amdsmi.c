// A stand-in for libamd_smi, built with -DMAJOR=N for that version's layouts. It lists devices in PCI order,
// as the real one does, and derives each reading from the address, so that a wrong join shows.
// Outside 24 to 27 its structures are made up, and a call that fills one aborts.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, UNSUPPORTED = 2, BUSY = 30, NOT_STARTED = 32 };
#define KNOWN (MAJOR >= 24 && MAJOR <= 27)

typedef struct { uint64_t domain, bus, partition; } device;

// Each socket is a card. The last has two partitions.
static device devices[] = {{0, 0x11, 0}, {0, 0x31, 0}, {1, 0x11, 0}, {1, 0x11, 1}};
static int started;

// Another process always has the mutexes in /dev/shm.
int amdsmi_init(uint64_t flags) {
  if (!getenv("RSMI_MUTEX_THREAD_ONLY")) return BUSY;
  return flags == 2 ? (started++, OK) : UNSUPPORTED;
}

int amdsmi_shut_down(void) { return started--, OK; }

#if MAJOR <= 25
typedef struct { uint32_t year, major, minor, release; const char *build; } version;
#else
typedef struct { uint32_t major, minor, release; const char *build; } version;
#endif
_Static_assert(sizeof(version) == 24, "amdsmi_version_t");
int amdsmi_get_lib_version(version *out) { return *out = (version){MAJOR, 7, .build = "fake"}, OK; }

static int list(device *first, uint32_t available, uint32_t *count, device **out) {
  if (!started) return NOT_STARTED;
  if (out == NULL || *count > available) *count = available;
  for (uint32_t i = 0; out && i < *count; i++) out[i] = first + i;
  return OK;
}

int amdsmi_get_socket_handles(uint32_t *count, device **out) { return list(devices, 3, count, out); }
int amdsmi_get_processor_handles(device *socket, uint32_t *count, device **out) { return list(socket, 1 + socket->domain, count, out); }
int amdsmi_get_gpu_device_bdf(device *d, uint64_t *out) { return *out = d->domain << 16 | d->bus << 8 | d->partition, OK; }

// The build for 24 lacks this call, to exercise the other.
#if MAJOR != 24
int amdsmi_get_gpu_bdf_id(device *d, uint64_t *out) { return *out = d->domain << 32 | d->partition << 28 | d->bus << 8, OK; }
#endif

// A partition gives its whole card's.
int amdsmi_get_gpu_memory_usage(device *d, int kind, uint64_t *out) {
  return kind == 0 ? (*out = d->domain << 36 | d->bus << 24, OK) : UNSUPPORTED;
}

typedef struct { uint32_t gfx, umc, mm, reserved[13]; } activity;
_Static_assert(sizeof(activity) == 64, "amdsmi_engine_usage_t");
int amdsmi_get_gpu_activity(device *d, activity *out) {
  if (!KNOWN) abort();
  if (d->partition) return UNSUPPORTED;
  return *out = (activity){d->bus == 0x31 ? 0xffff : d->bus + d->domain, 98, 99}, OK;
}

typedef struct { uint64_t correctable, uncorrectable, deferred, reserved[5]; } errors;
_Static_assert(sizeof(errors) == 64, "amdsmi_error_count_t");
int amdsmi_get_gpu_total_ecc_count(device *d, errors *out) {
  if (!KNOWN) abort();
  if (d->partition) return UNSUPPORTED;
  return *out = (errors){777, d->bus * 10 + d->domain, 888}, OK;
}
