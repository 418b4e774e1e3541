// A stand-in for HIP on an MI300X host, and for CUDA's driver beside the stand-in NVML. It reads the mask
// that it is given, and counts its allocations where the kernel driver or NVML would.
// FAKE_RUNTIME holds words that break it: unmasked, swapped, corrupt, full, abort, small.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int has(const char *word) { return getenv("FAKE_RUNTIME") && strstr(getenv("FAKE_RUNTIME"), word); }
static int cuda, second;
static size_t allocated;

static int start(const char *node, const char *mask, const char *second_uuid) {
  if (has("abort")) fputs("HW Exception by GPU node-2 in /home/someone/lib\n", stderr), abort();
  second = !strncmp(getenv(mask), second_uuid, strlen(second_uuid)) != has("swapped");
  return open(node, O_RDWR) < 0 ? 100 : 0;
}
int hipInit(unsigned flags) { return start("/dev/kfd", "ROCR_VISIBLE_DEVICES", "GPU-5e71a10000000005"); }
int cuInit(unsigned flags) { return cuda = 1, start("/dev/nvidiactl", "CUDA_VISIBLE_DEVICES", "GPU-bbbbbbbb"); }

int hipDrvGetErrorName(int error, const char **name) { return *name = error == 2 ? "hipErrorOutOfMemory" : NULL, 0; }
int hipGetDeviceCount(int *count) { return *count = has("unmasked") ? 2 : 1, 0; }
int hipDeviceGetPCIBusId(char *out, int size, int device) { return strcpy(out, second ? "0000:05:00.0" : "0000:85:00.0"), 0; }
int cuDeviceGetPCIBusId(char *out, int size, int device) { return strcpy(out, second ? "0001:0B:00.0" : "0000:9A:00.0"), 0; }
int hipSetDevice(int device) { return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &cuda, 0; }
int cuCtxSetCurrent(void *context) { return context != &cuda; }

int cuDeviceGetUuid_v2(unsigned char *id, int device) {
  memset(id, 0, 16), memset(id, second ? 0xbb : 0xaa, 4);
  return id[15] = 1 + second, 0;
}

int hipDeviceGetAttribute(int *out, int attribute, int device) {
  if (attribute != (cuda ? 16 : 63)) return 1;
  return *out = cuda ? 132 : 304, 0;
}

int hipMemGetInfo(size_t *free, size_t *total) {
  *total = (size_t)(has("small") ? 24 : cuda ? 80 : 192) << 30;
  return *free = *total - allocated, 0;
}

int hipMalloc(void **out, size_t size) {
  if (has("full")) return 2;
  allocated += size;
  char path[80];
  snprintf(path, sizeof path, "/sys/class/drm/renderD%d/device/mem_info_vram_used", 128 + second);
  FILE *file = fopen(cuda ? getenv("FAKE_NVML_PROCESSES") : path, "w");
  if (cuda) fprintf(file, "%d %zu\n", getpid(), allocated);
  else fprintf(file, "%zu\n", (280 << 20) + allocated);
  fclose(file);
  return *out = malloc(size), 0;
}

int hipMemcpyHtoD(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int hipMemcpyDtoH(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int hipMemcpyDtoD(char *to, void *from, size_t size) { return memcpy(to, from, size), to[size - 1] ^= has("corrupt"), 0; }

#define SAME(name, as) __typeof__(as) name __attribute__((alias(#as)))
SAME(cuDeviceGetCount, hipGetDeviceCount);
SAME(cuDeviceGetAttribute, hipDeviceGetAttribute);
SAME(cuMemGetInfo_v2, hipMemGetInfo);
SAME(cuMemAlloc_v2, hipMalloc);
SAME(cuMemcpyHtoD_v2, hipMemcpyHtoD);
SAME(cuMemcpyDtoD_v2, hipMemcpyDtoD);
SAME(cuMemcpyDtoH_v2, hipMemcpyDtoH);
