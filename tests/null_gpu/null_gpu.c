/* A null GPU: its memory is real, and its kernels compute nothing.

   Preloaded, it stands in for the CUDA runtime and driver, cuBLAS, NCCL and NVML. Every call that is not defined here
   succeeds and does nothing. A copy arrives, but after any kernel all the memory reads as zero, so that a loss is
   always 0 and never what an earlier tensor left behind. `environment` in __init__.py explains the settings. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <driver_types.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_CARDS = 16, MAX_BLOCKS = 16384, RUNTIME_VERSION = 13000, OLDEST_CAPABILITY = 75 };

static long setting(const char *name) { return atol(getenv(name)); }

static int numbers_in(const char *list, int *numbers) {
  int count = 0;
  for (char *end; count < MAX_CARDS; list = end + (*end == ',')) {
    numbers[count] = strtol(list, &end, 10);
    if (end == list) break;
    count++;
  }
  return count;
}

static void *new_handle(void) {
  static atomic_size_t last = 4096;
  return (void *)(last += 16);
}

static __thread int last_error;
static int fail(int error) { return last_error = error; }

int cudaGetLastError(void) {
  int error = last_error;
  last_error = cudaSuccess;
  return error;
}

int cuGetErrorString(int error, const char **text) { return *text = "an error of the null GPU", cudaSuccess; }

/* Cards. A device is a process's own number for a card. As with CUDA, the first call fixes which ones it sees. */

static int visible_cards[MAX_CARDS], visible_count = -1, capabilities[MAX_CARDS];
static __thread int current_device;

static int installed_cards(void) { return numbers_in(getenv("NULL_GPU_CARDS"), capabilities); }

static int device_count(void) {
  if (visible_count < 0) {
    int installed = installed_cards();
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    for (int card = 0; card < installed; card++) visible_cards[card] = card;
    visible_count = chosen ? numbers_in(chosen, visible_cards) : installed;
  }
  return visible_count;
}

static int card_of(int device) { return device < device_count() ? visible_cards[device] : 0; }
static int capability(int device) { return capabilities[card_of(device)]; }
static size_t card_bytes(void) { return (size_t)setting("NULL_GPU_MB") << 20; }

int cudaGetDeviceCount(int *count) {
  *count = 0;
  if (setting("NULL_GPU_DRIVER") < RUNTIME_VERSION) return fail(cudaErrorInsufficientDriver);
  *count = device_count();
  return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

int cudaSetDevice(int device) {
  if (device >= device_count()) return fail(cudaErrorInvalidDevice);
  current_device = device;
  return cudaSuccess;
}

int cudaGetDevice(int *device) { return *device = current_device, cudaSuccess; }
int cuCtxGetDevice(int *device) { return cudaGetDevice(device); }
int cuDeviceGet(int *handle, int device) { return *handle = device, cudaSuccess; }
int cudaDriverGetVersion(int *version) { return *version = setting("NULL_GPU_DRIVER"), cudaSuccess; }
int cuDriverGetVersion(int *version) { return cudaDriverGetVersion(version); }
int cudaRuntimeGetVersion(int *version) { return *version = RUNTIME_VERSION, cudaSuccess; }

/* The limits are about an RTX 3090's. */
int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){
      .major = capability(device) / 10,
      .minor = capability(device) % 10,
      .totalGlobalMem = card_bytes(),
      .warpSize = 32,
      .multiProcessorCount = 80,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiProcessor = 1536,
      .maxBlocksPerMultiProcessor = 16,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {2147483647, 65535, 65535},
      .regsPerBlock = 65536,
      .regsPerMultiprocessor = 65536,
      .sharedMemPerBlock = 49152,
      .sharedMemPerBlockOptin = 101376,
      .sharedMemPerMultiprocessor = 102400,
      .l2CacheSize = 6 << 20,
      .memoryBusWidth = 384,
  };
  sprintf(properties->name, "Null GPU %d", card_of(device));
  return cudaSuccess;
}

static int attribute_of(int attribute, int device) {
  struct cudaDeviceProp card;
  cudaGetDeviceProperties(&card, device);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return card.major;
    case cudaDevAttrComputeCapabilityMinor: return card.minor;
    case cudaDevAttrWarpSize: return card.warpSize;
    case cudaDevAttrMultiProcessorCount: return card.multiProcessorCount;
    case cudaDevAttrMaxThreadsPerBlock: return card.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return card.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxGridDimX: return card.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return card.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return card.maxGridSize[2];
    case cudaDevAttrMaxRegistersPerBlock: return card.regsPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlock: return card.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return card.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return card.sharedMemPerMultiprocessor;
    case cudaDevAttrGlobalMemoryBusWidth: return card.memoryBusWidth;
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate: return 1700000;
    default: return 0;
  }
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) {
  return *value = attribute_of(attribute, device), cudaSuccess;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  return cudaDeviceGetAttribute(value, attribute, device);
}

/* Memory. Each process has the whole of a card. */

static struct block {
  char *start;
  size_t bytes;
  int device;
  bool written;
} blocks[MAX_BLOCKS];
static int block_count;
static size_t used[MAX_CARDS];
static bool any_written;
static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;

static struct block *block_with(const void *address) {
  for (struct block *block = blocks; block < blocks + block_count; block++)
    if ((size_t)((const char *)address - block->start) < block->bytes) return block;
  return NULL;
}

static void log_first_use(int device) {
  static bool logged[MAX_CARDS];
  FILE *log = logged[device] || !getenv("NULL_GPU_LOG") ? NULL : fopen(getenv("NULL_GPU_LOG"), "a");
  logged[device] = true;
  if (!log) return;
  fprintf(log, "%d %d\n", getpid(), card_of(device));
  fclose(log);
}

int cudaMalloc(void **start, size_t bytes) {
  pthread_mutex_lock(&memory_lock);
  bool fits = used[current_device] + bytes <= card_bytes() && block_count < MAX_BLOCKS;
  if (fits) {
    *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    blocks[block_count++] = (struct block){*start, bytes, current_device};
    used[current_device] += bytes;
    log_first_use(current_device);
  }
  pthread_mutex_unlock(&memory_lock);
  return fits ? cudaSuccess : fail(cudaErrorMemoryAllocation);
}

int cudaFree(void *start) {
  pthread_mutex_lock(&memory_lock);
  struct block *block = block_with(start);
  if (block) {
    munmap(block->start, block->bytes);
    used[block->device] -= block->bytes;
    *block = blocks[--block_count];
  }
  pthread_mutex_unlock(&memory_lock);
  return cudaSuccess;
}

int cudaMemGetInfo(size_t *free, size_t *total) {
  *total = card_bytes();
  *free = *total - used[current_device];
  return cudaSuccess;
}

int cudaMemcpy(void *to, const void *from, size_t bytes) {
  pthread_mutex_lock(&memory_lock);
  struct block *target = block_with(to), *source = block_with(from);
  bool zeros_onto_zeros = target && source && !target->written && !source->written;
  if (!zeros_onto_zeros) {
    memmove(to, from, bytes);
    if (target) target->written = any_written = true;
  }
  pthread_mutex_unlock(&memory_lock);
  return cudaSuccess;
}

static void zero_all_memory(void) {
  pthread_mutex_lock(&memory_lock);
  for (struct block *block = blocks; any_written && block < blocks + block_count; block++) {
    if (block->written) madvise(block->start, block->bytes, MADV_DONTNEED);
    block->written = false;
  }
  any_written = false;
  pthread_mutex_unlock(&memory_lock);
}

int cudaMemcpyAsync(void *to, const void *from, size_t bytes) { return cudaMemcpy(to, from, bytes); }
int cudaHostAlloc(void **start, size_t bytes) { return *start = calloc(1, bytes), cudaSuccess; }
int cudaFreeHost(void *start) { return free(start), cudaSuccess; }
int cuPointerGetAttribute(void **value, int attribute, void *address) { return *value = address, cudaSuccess; }

int cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, void *address) {
  *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeDevice, .device = current_device};
  return cudaSuccess;
}

/* Kernels. Tests read these counts through ctypes. */

atomic_long null_gpu_launches, null_gpu_replays, null_gpu_live_graphs;

static int launch(void) {
  if (capability(current_device) < OLDEST_CAPABILITY) return fail(cudaErrorNoKernelImageForDevice);
  null_gpu_launches++;
  zero_all_memory();
  return cudaSuccess;
}

int cudaLaunchKernel(void *kernel, struct dim3 grid, struct dim3 block) {
  bool possible = grid.x && grid.y <= 65535 && grid.z <= 65535 && block.x * block.y * block.z <= 1024;
  return possible ? launch() : fail(cudaErrorInvalidConfiguration);
}
int __cudaLaunchKernel(void *kernel, struct dim3 grid, struct dim3 block) {
  return cudaLaunchKernel(kernel, grid, block);
}
int cuLaunchKernel(void) { return launch(); }
int cuLaunchKernelEx(void) { return launch(); }

int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes) {
  int version = capability(current_device);
  *attributes = (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .binaryVersion = version, .ptxVersion = version};
  return cudaSuccess;
}

int cuFuncGetAttribute(int *value, int attribute) {
  enum { MAX_THREADS = 0, REGISTERS = 4 };
  return *value = attribute == MAX_THREADS ? 1024 : attribute == REGISTERS ? 32 : 0, cudaSuccess;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *count) { return *count = 2, cudaSuccess; }
int cudaEventElapsedTime(float *milliseconds) { return *milliseconds = 5, cudaSuccess; }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { return *least = 0, *greatest = -3, cudaSuccess; }

/* CUDA graphs. As on a real card, waiting for the GPU during a capture spoils that capture. */

static struct {
  void *stream;
  unsigned long long id;
  bool spoiled;
} capture;

static bool is_capturing(void *stream) { return stream && stream == capture.stream; }

static int spoil_capture(void) {
  capture.spoiled = true;
  return fail(cudaErrorStreamCaptureUnsupported);
}

int cudaStreamBeginCapture(void *stream) {
  capture.stream = stream, capture.id++, capture.spoiled = false;
  return cudaSuccess;
}

int cudaStreamEndCapture(void *stream, void **graph) {
  capture.stream = NULL;
  *graph = capture.spoiled ? NULL : new_handle();
  return capture.spoiled ? fail(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

int cudaStreamIsCapturing(void *stream, int *status) { return *status = is_capturing(stream), cudaSuccess; }

int cudaStreamGetCaptureInfo(void *stream, int *status, unsigned long long *id, void **graph) {
  if (id) *id = capture.id;
  if (graph) *graph = &capture;
  return cudaStreamIsCapturing(stream, status);
}

int cudaStreamSynchronize(void *stream) { return is_capturing(stream) ? spoil_capture() : cudaSuccess; }
int cudaDeviceSynchronize(void) { return capture.stream ? spoil_capture() : cudaSuccess; }
int cudaGraphGetNodes(void *graph, void *nodes, size_t *count) { return *count = 1, cudaSuccess; }
int cudaGraphInstantiateWithFlags(void **graph) { return *graph = new_handle(), null_gpu_live_graphs++, cudaSuccess; }
int cudaGraphExecDestroy(void) { return null_gpu_live_graphs--, cudaSuccess; }
int cudaGraphLaunch(void) { return null_gpu_replays++, zero_all_memory(), cudaSuccess; }

/* Whatever only has to hand something out. */

#define CREATES(name) \
  int name(void **handle) { return *handle = new_handle(), cudaSuccess; }
CREATES(__cudaGetKernel)
CREATES(cudaStreamCreate)
CREATES(cudaStreamCreateWithFlags)
CREATES(cudaStreamCreateWithPriority)
CREATES(cudaEventCreate)
CREATES(cudaEventCreateWithFlags)
CREATES(cuCtxGetCurrent)
CREATES(cuDevicePrimaryCtxRetain)
CREATES(cuModuleLoad)
CREATES(cuModuleLoadData)
CREATES(cuModuleGetFunction)
CREATES(cublasCreate_v2)
CREATES(cublasLtCreate)
CREATES(cublasLtMatmulDescCreate)
CREATES(cublasLtMatmulPreferenceCreate)
CREATES(cublasLtMatrixLayoutCreate)

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference,
                                   int wanted, void *results, int *found) {
  return *found = 1, cudaSuccess;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  return *flags = 0, *active = device == current_device, cudaSuccess;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, unsigned long long flags,
                                     int *missing) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (missing) *missing = !*function;
  return cudaSuccess;
}

/* NCCL. No rank hears from another: each takes the others to hold what it holds. */

typedef struct { int ranks, rank; } Communicator;
typedef struct { char bytes[128]; } UniqueId;
static const size_t TYPE_BYTES[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};

int ncclCommInitRankConfig(Communicator **communicator, int ranks, UniqueId id, int rank) {
  *communicator = malloc(sizeof(Communicator));
  return **communicator = (Communicator){ranks, rank}, 0;
}

int ncclCommCount(const Communicator *communicator, int *ranks) { return *ranks = communicator->ranks, 0; }
int ncclCommUserRank(const Communicator *communicator, int *rank) { return *rank = communicator->rank, 0; }
int ncclCommGetAsyncError(void *communicator, int *error) { return *error = 0, 0; }

int ncclAllGather(const void *own, char *all, size_t count, int type, const Communicator *communicator) {
  size_t bytes = count * TYPE_BYTES[type];
  for (int rank = 0; rank < communicator->ranks; rank++) cudaMemcpy(all + rank * bytes, own, bytes);
  return 0;
}

/* torch gathers into a list of tensors with one group of broadcasts, in which each rank is the root once. */
enum { MOST_RANKS = 64 };
static __thread struct { const void *own; size_t bytes; void *places[MOST_RANKS]; } gathering;

int ncclGroupStart(void) { return memset(&gathering, 0, sizeof gathering), 0; }

int ncclBroadcast(const void *sent, void *place, size_t count, int type, int root, const Communicator *communicator) {
  if (root == communicator->rank) gathering.own = sent, gathering.bytes = count * TYPE_BYTES[type];
  return gathering.places[root] = place, 0;
}

int ncclGroupEnd(void) {
  for (int rank = 0; gathering.own && rank < MOST_RANKS; rank++)
    if (gathering.places[rank]) cudaMemcpy(gathering.places[rank], gathering.own, gathering.bytes);
  return ncclGroupStart();
}

/* NVML, through which Ray and torch count the cards, whatever the driver's age. */

int nvmlInitWithFlags(void) { return 0; }
int nvmlInit(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetComputeRunningProcesses(void *handle, unsigned *count) { return *count = 0, 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = installed_cards(), 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned card, void **handle) { return *handle = new_handle(), 0; }
int nvmlDeviceGetName(void *handle, char *name, unsigned length) { return strncpy(name, "NVIDIA NULL", length), 0; }
