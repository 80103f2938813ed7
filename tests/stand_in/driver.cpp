// A stand-in for libcuda.so that runs on the CPU. It has the calls that latqcd makes, and is as
// unforgiving as CUDA may be:
//
// - Queued work runs only when the host waits for it, or for work that depends on it.
// - The host faults if it touches device memory, which is handed out full of NaNs.
// - An IPC handle opens only in another process of its node, which must see the exporter's card.
//
// Device memory is a memfd. A kernel arrives as source text from the stand-in for NVRTC, and is
// built with the host's compiler and kernels/emulator.h. These variables describe the machine:
//
//   STAND_IN_CARDS         The architecture of each card of the node, such as "90,90"
//   CUDA_VISIBLE_DEVICES   The cards that this process sees
//   STAND_IN_NODE          The number of the node
//   STAND_IN_BYTES         The memory of a card. Each process is held to it alone
//   STAND_IN_DRIVER        The driver's version of CUDA, such as 12040
//   STAND_IN_INIT          The status with which the driver fails to start
//   STAND_IN_MIG           1: the cards are MIG instances of one card, which have no IPC
//   STAND_IN_BUSY          1: another process holds the cards exclusively
//   STAND_IN_REAL_CUBINS   1: the output of a real NVRTC loads, though it cannot run
//   STAND_IN_FOLDER        The folder of emulator.h, which also keeps the built kernels
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

namespace {

// The values of CUresult.
enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  DEVICE_UNAVAILABLE = 46,
  NO_DEVICE = 100,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  NOT_SUPPORTED = 801,
};

[[noreturn]] void fail(const std::string& what) {
  fprintf(stderr, "stand-in driver: %s\n", what.c_str());
  abort();
}

std::mutex big_lock;
using Lock = std::lock_guard<std::mutex>;

// ---- The machine ----

long setting(const char* name, long otherwise = 0) {
  const char* text = getenv(name);
  return text ? atol(text) : otherwise;
}

std::vector<int> list_setting(const char* name) {
  std::vector<int> numbers;
  std::istringstream text(getenv(name) ? getenv(name) : "");
  for (std::string item; getline(text, item, ',');) numbers.push_back(stoi(item));
  return numbers;
}

const std::vector<int> architectures = list_setting("STAND_IN_CARDS");
const std::vector<int> visible = list_setting("CUDA_VISIBLE_DEVICES");
const int node = setting("STAND_IN_NODE");
const int driver_version = setting("STAND_IN_DRIVER", 13000);
const size_t card_bytes = setting("STAND_IN_BYTES", 1 << 30);
const bool is_mig = setting("STAND_IN_MIG");

// A context is the number of its card plus one.
thread_local long context = 0;
int current_card() { return context - 1; }

// Starts every call that needs a context.
#define ENTER                             \
  if (!context) return INVALID_CONTEXT;   \
  const Lock lock(big_lock)

// ---- Memory ----

using Ranges = std::map<char*, size_t>;
Ranges on_device, pinned, imported;

bool holds(const Ranges& ranges, const char* address) {
  auto after = ranges.upper_bound(const_cast<char*>(address));
  return after != ranges.begin() && address < prev(after)->first + prev(after)->second;
}

size_t used_bytes() {
  size_t bytes = 0;
  for (auto& range : on_device) bytes += range.second;
  return bytes;
}

// All device memory, mapped twice: at its device addresses, which only kernels may touch, and at
// an alias for the driver's own use. No address is handed out twice.
struct Arena {
  static constexpr size_t BYTES = size_t(1) << 34;
  int file = memfd_create("stand-in card", 0);
  char *device, *alias;
  size_t end = 0;

  Arena() {
    if (file < 0 || ftruncate(file, BYTES)) fail("cannot make a memfd");
    device = (char*)mmap(nullptr, BYTES, PROT_NONE, MAP_SHARED, file, 0);
    alias = (char*)mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (device == MAP_FAILED || alias == MAP_FAILED) fail("cannot map the memfd");
  }
} arena;

// Where the driver reaches a range, which may be the host's.
char* reachable(const char* address, size_t bytes) {
  if (address < arena.device || address >= arena.device + Arena::BYTES) return (char*)address;
  if (bytes && !(holds(on_device, address) && holds(on_device, address + bytes - 1)))
    fail("a range of device memory is not allocated");
  return arena.alias + (address - arena.device);
}

bool is_pageable(const char* address) {
  return !holds(on_device, address) && !holds(pinned, address) && !holds(imported, address);
}

struct IpcHandle {
  int node, card, process, file;
  size_t offset, bytes;
  char padding[32];
};
static_assert(sizeof(IpcHandle) == 64);

// ---- Streams ----

struct Stream {
  std::deque<std::function<void()>> pending;
  size_t queued = 0, done = 0;

  void push(std::function<void()> work) {
    pending.push_back(move(work));
    queued++;
  }

  // Runs the first `count` pieces of work that were ever queued.
  void run(size_t count) {
    while (done < count) {
      const auto work = move(pending.front());
      pending.pop_front();
      work();
      done++;
    }
  }
};

// Streams are never deleted, since events may outlive them.
std::vector<Stream*> streams;

// A place in a stream.
struct Event {
  Stream* stream = nullptr;
  size_t count = 0;
  bool is_shared = false;

  void reach() const {
    if (stream) stream->run(count);
  }
};

void run_all_streams() {
  for (Stream* stream : streams) stream->run(stream->queued);
}

// ---- Kernels ----

struct Kernel {
  void (*run)(unsigned blocks, unsigned threads, const void* arguments);
  size_t argument_bytes;
};

// Builds a kernel, or takes the one that another process or an earlier test has built.
Kernel* build(const std::string& name, const std::string& source) {
  const std::string folder = getenv("STAND_IN_FOLDER");
  const std::string stem = name + "-" + std::to_string(std::hash<std::string>()(source));
  const std::string path = folder + "/" + stem;
  const int lock = open((path + ".cpp").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0644);
  if (lock < 0 || flock(lock, LOCK_EX)) fail("cannot lock " + path + ".cpp");
  if (access((path + ".so").c_str(), F_OK)) {
    std::ofstream(path + ".cpp") << "#include \"emulator.h\"\n" << source << "\nEMULATE(" << name << ")\n";
    const std::string command =
        "unset LD_PRELOAD; cd \"$STAND_IN_FOLDER\" && c++ -std=c++17 -O0 -w -shared -fPIC -pipe "
        "-ffp-contract=off -fno-strict-aliasing -fno-exceptions -nostdlib -o " + stem + ".part " +
        stem + ".cpp && mv " + stem + ".part " + stem + ".so";
    if (system(command.c_str())) fail("cannot build " + path + ".cpp");
  }
  close(lock);
  void* library = dlopen((path + ".so").c_str(), RTLD_NOW);
  if (!library) fail(dlerror());
  return new Kernel{(decltype(Kernel::run))dlsym(library, "emulate"),
                    *(const size_t*)dlsym(library, "argument_bytes")};
}

// The work of a launch, with a copy of its arguments.
std::function<void()> launch(Kernel* kernel, unsigned blocks, unsigned threads, void** parameters) {
  const char* first = (const char*)parameters[0];
  const std::vector<char> arguments(first, first + kernel->argument_bytes);
  return [=] {
    mprotect(arena.device, arena.end, PROT_READ | PROT_WRITE);
    kernel->run(blocks, threads, arguments.data());
    mprotect(arena.device, arena.end, PROT_NONE);
  };
}

// The start of CUDA_KERNEL_NODE_PARAMS.
struct KernelNode {
  Kernel* kernel;
  unsigned blocks[3], threads[3], shared_bytes;
  void** parameters;
};

// Its nodes run in the order in which they were added.
using Graph = std::vector<std::function<void()>>;

}  // namespace

extern "C" {

// For the stand-in for MPI: where the host reaches device memory. Other addresses stay as they are.
void* stand_in_reachable(const void* address, size_t bytes) {
  const Lock lock(big_lock);
  return reachable((const char*)address, bytes);
}

// For the same: whether this process could open the IPC handles of every card of its node.
int stand_in_has_ipc() { return !is_mig && visible.size() == architectures.size(); }

// ---- Cards and contexts ----

int cuInit(unsigned) { return setting("STAND_IN_INIT", visible.empty() ? NO_DEVICE : SUCCESS); }
int cuDriverGetVersion(int* version) { return *version = driver_version, SUCCESS; }
int cuGetErrorString(int, const char** text) { return *text = "from the stand-in", SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = visible.size(), SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = card_bytes, SUCCESS; }

int cuDeviceGetName(char* name, int room, int device) {
  snprintf(name, room, "Stand-in %d", architectures.at(visible.at(device)));
  return SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76 };
  const int architecture = architectures.at(visible.at(device));
  switch (attribute) {
    case MULTIPROCESSORS: return *value = 2, SUCCESS;
    case MAJOR: return *value = architecture / 10, SUCCESS;
    case MINOR: return *value = architecture % 10, SUCCESS;
    default: return INVALID_VALUE;
  }
}

int cuDeviceGetUuid_v2(char uuid[16], int device) {
  memset(uuid, 0, 16);
  uuid[0] = node;
  uuid[15] = visible.at(device);
  return SUCCESS;
}

// The first version gives MIG instances the UUID of their card.
int cuDeviceGetUuid(char uuid[16], int device) {
  cuDeviceGetUuid_v2(uuid, device);
  if (is_mig) uuid[15] = 0;
  return SUCCESS;
}

int cuDevicePrimaryCtxRetain(long* made, int device) {
  if (setting("STAND_IN_BUSY")) return DEVICE_UNAVAILABLE;
  fprintf(stderr, "stand-in driver: opens card %d of node %d\n", visible.at(device), node);
  return *made = visible.at(device) + 1, SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
int cuCtxSetCurrent(long current) { return context = current, SUCCESS; }

// ---- Memory ----

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER;
  *total = card_bytes;
  *free = card_bytes - used_bytes();
  return SUCCESS;
}

int cuMemAlloc_v2(char** address, size_t bytes) {
  ENTER;
  if (bytes == 0) return INVALID_VALUE;
  if (used_bytes() + bytes > card_bytes || arena.end + bytes > Arena::BYTES) return OUT_OF_MEMORY;
  const size_t page = getpagesize();
  *address = arena.device + arena.end;
  arena.end += (bytes + page - 1) / page * page;
  on_device[*address] = bytes;
  memset(reachable(*address, bytes), 0xff, bytes);
  return SUCCESS;
}

int cuMemHostAlloc(char** address, size_t bytes, unsigned) {
  ENTER;
  if (posix_memalign((void**)address, 256, bytes)) return OUT_OF_MEMORY;
  pinned[*address] = bytes;
  return SUCCESS;
}

int cuMemFreeHost(char* address) {
  ENTER;
  run_all_streams();
  if (!pinned.erase(address)) fail("host memory is freed twice");
  free(address);
  return SUCCESS;
}

// Host and kernels both reach managed memory, as they do page-locked memory.
int cuMemAllocManaged(char** address, size_t bytes, unsigned) { return cuMemHostAlloc(address, bytes, 0); }

int cuMemFree_v2(char* address) {
  if (address < arena.device || address >= arena.device + Arena::BYTES) return cuMemFreeHost(address);
  ENTER;
  run_all_streams();
  if (!on_device.count(address)) fail("device memory is freed twice");
  const int release = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  fallocate(arena.file, release, address - arena.device, on_device[address]);
  on_device.erase(address);
  return SUCCESS;
}

int cuIpcGetMemHandle(IpcHandle* handle, char* address) {
  ENTER;
  if (is_mig) return NOT_SUPPORTED;
  if (!on_device.count(address)) return INVALID_VALUE;
  *handle = {node, current_card(), getpid(), arena.file, size_t(address - arena.device), on_device[address]};
  return SUCCESS;
}

int cuIpcOpenMemHandle_v2(char** address, IpcHandle handle, unsigned) {
  ENTER;
  if (handle.process == getpid()) return INVALID_CONTEXT;
  if (handle.node != node || !count(visible.begin(), visible.end(), handle.card)) return INVALID_VALUE;
  const std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  const int file = open(path.c_str(), O_RDWR);
  *address = (char*)mmap(nullptr, handle.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, handle.offset);
  if (*address == MAP_FAILED) fail("cannot map " + path);
  close(file);
  imported[*address] = handle.bytes;
  return SUCCESS;
}

int cuIpcCloseMemHandle(char* address) {
  ENTER;
  if (!imported.count(address)) return INVALID_VALUE;
  munmap(address, imported[address]);
  imported.erase(address);
  return SUCCESS;
}

// As in CUDA, pageable memory is read before the call returns, and a copy into it is waited for.
int cuMemcpyAsync(char* to, const char* from, size_t bytes, Stream* stream) {
  ENTER;
  if (is_pageable(from) && !is_pageable(to)) {
    const std::string staged(from, bytes);
    stream->push([=] { memcpy(reachable(to, bytes), staged.data(), bytes); });
  } else {
    stream->push([=] { memcpy(reachable(to, bytes), reachable(from, bytes), bytes); });
  }
  if (is_pageable(to)) stream->run(stream->queued);
  return SUCCESS;
}

int cuMemsetD8Async(char* to, unsigned char value, size_t bytes, Stream* stream) {
  ENTER;
  stream->push([=] { memset(reachable(to, bytes), value, bytes); });
  return SUCCESS;
}

// ---- Streams and events ----

int cuStreamCreate(Stream** stream, unsigned) {
  ENTER;
  streams.push_back(*stream = new Stream);
  return SUCCESS;
}

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }
int cuCtxGetStreamPriorityRange(int* least, int* greatest) { return *least = 0, *greatest = -1, SUCCESS; }
int cuStreamDestroy_v2(Stream*) { return SUCCESS; }

int cuStreamSynchronize(Stream* stream) {
  ENTER;
  stream->run(stream->queued);
  return SUCCESS;
}

int cuEventCreate(Event** event, unsigned flags) { return *event = new Event{nullptr, 0, bool(flags & 4)}, SUCCESS; }
int cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }
int cuEventElapsedTime(float* milliseconds, Event*, Event*) { return *milliseconds = 1, SUCCESS; }

int cuEventRecord(Event* event, Stream* stream) {
  ENTER;
  *event = {stream, stream->queued, event->is_shared};
  // Another process cannot make this stream run, so what it may wait for is done now.
  if (event->is_shared) event->reach();
  return SUCCESS;
}

int cuIpcGetEventHandle(IpcHandle* handle, Event* event) {
  ENTER;
  if (is_mig) return NOT_SUPPORTED;
  *handle = {node, current_card(), getpid()};
  return event->is_shared ? SUCCESS : INVALID_VALUE;
}

int cuIpcOpenEventHandle(Event** event, IpcHandle handle) {
  ENTER;
  if (handle.process == getpid()) return INVALID_CONTEXT;
  return handle.node == node ? (*event = new Event, SUCCESS) : INVALID_VALUE;
}

int cuEventSynchronize(Event* event) {
  ENTER;
  event->reach();
  return SUCCESS;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  ENTER;
  stream->push([recorded = *event] { recorded.reach(); });
  return SUCCESS;
}

// ---- Kernels ----

// A module is the source of its kernel, and is empty for a real cubin.
int cuModuleLoadData(std::string** module, const char* image) {
  ENTER;
  int major, architecture, header_bytes;
  if (sscanf(image, "stand-in cubin %d %d%n", &major, &architecture, &header_bytes) != 2) {
    const bool loads = setting("STAND_IN_REAL_CUBINS") && !memcmp(image, "\177ELF", 4);
    return loads ? (*module = new std::string, SUCCESS) : INVALID_IMAGE;
  }
  if (major > driver_version / 1000) return INVALID_IMAGE;
  if (architecture != architectures.at(current_card())) return NO_BINARY_FOR_GPU;
  *module = new std::string(image + header_bytes);
  return SUCCESS;
}

int cuModuleGetFunction(Kernel** kernel, std::string* module, const char* name) {
  ENTER;
  *kernel = module->empty() ? nullptr : build(name, *module);
  return SUCCESS;
}

int cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned, Stream* stream, void** parameters, void**) {
  ENTER;
  if (!kernel || blocks == 0 || threads == 0 || threads > 1024) return INVALID_VALUE;
  stream->push(launch(kernel, blocks, threads, parameters));
  return SUCCESS;
}

// ---- Graphs ----

int cuGraphCreate(Graph** graph, unsigned) { return *graph = new Graph, SUCCESS; }
int cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
int cuGraphInstantiateWithFlags(Graph** made, Graph* graph, unsigned long long) { return *made = new Graph(*graph), SUCCESS; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

int cuGraphAddKernelNode_v2(void** node, Graph* graph, void*, size_t, const KernelNode* added) {
  graph->push_back(launch(added->kernel, added->blocks[0], added->threads[0], added->parameters));
  return *node = (void*)graph->size(), SUCCESS;
}

int cuGraphLaunch(Graph* graph, Stream* stream) {
  ENTER;
  for (auto& work : *graph) stream->push(work);
  return SUCCESS;
}

}  // extern "C"
