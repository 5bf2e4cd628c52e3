// Stands in for the NVIDIA driver, NVRTC and cuBLAS, as far as the engine calls them, so that all of its CUDA path runs
// on a host. "NVRTC" compiles the kernels' own source with g++ under the sanitizers, and device memory is the heap.
//
// Variables make it misbehave:
//   EMULATOR_DRIVER, EMULATOR_NVRTC, EMULATOR_CAPABILITY, EMULATOR_GPUS, EMULATOR_FREE_MB   what it says that it has
//   EMULATOR_FAULT       "old=>new": replaces that text in the kernels' source
//   EMULATOR_MOST_ROWS   a product of more rows runs out of memory
//   EMULATOR_FAILS       "kernel:code:,3,4,": those launches of that kernel, counting from 1, return that error code
//   EMULATOR_DRY         nothing is compiled, stored or computed, for counting work and memory at a real model's size

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "halves.h"

namespace {

constexpr int SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700,
              COMPILATION_FAILED = 6;
constexpr int CUBLAS_ALLOCATION_FAILED = 3, CUBLAS_INVALID_VALUE = 7, CUBLAS_NOT_SUPPORTED = 15;
constexpr int CUDA_F32 = 0, CUDA_F16 = 2, CUDA_BF16 = 14;
constexpr size_t MEMORY_BYTES = size_t{80} << 30;

int setting(const char* name, int usual) { return getenv(name) ? std::stoi(getenv(name)) : usual; }

template <typename T>
int give(T* place, T value) {
  *place = value;
  return SUCCESS;
}

// Returns a dummy handle, which nothing dereferences.
int give_handle(void** place) { return give<void*>(place, place); }

int shared_bytes() { return (setting("EMULATOR_CAPABILITY", 90) == 90 ? 227 : 99) << 10; }

const bool IS_DRY = getenv("EMULATOR_DRY");

// The size of each allocation, and the memory that they leave free.
std::mutex allocating;
std::map<void*, size_t> allocations;
size_t free_bytes = size_t(setting("EMULATOR_FREE_MB", MEMORY_BYTES >> 20)) << 20;

typedef void Launcher(unsigned x, unsigned y, unsigned threads, unsigned shared_bytes, void** arguments);

// As on a GPU, a crash is not reported by its launch, but by every later call that waits.
int crash = SUCCESS;

// Returns the error that EMULATOR_FAILS sets for this launch, if it sets one.
int planted_error(Launcher* launcher) {
  static int launches = 0;
  Dl_info symbol;
  if (!getenv("EMULATOR_FAILS") || !dladdr((void*)launcher, &symbol)) return SUCCESS;
  std::string fails = std::string("launch_") + getenv("EMULATOR_FAILS"), name = std::string(symbol.dli_sname) + ":";
  if (!fails.starts_with(name) || fails.find("," + std::to_string(++launches) + ",") == fails.npos) return SUCCESS;
  return std::stoi(fails.substr(name.size()));
}

struct Program {
  std::string source, library, log;
};

// Returns the source with any planted fault, and with a launcher after each kernel. A kernel that the compiler options
// leave out loses its launcher too.
std::string host_source(std::string source) {
  if (const char* fault = getenv("EMULATOR_FAULT")) {
    std::string both = fault, old = both.substr(0, both.find("=>"));
    source.replace(source.find(old), old.size(), both.substr(old.size() + 2));
  }
  for (size_t at = source.find("\nKERNEL "); at != std::string::npos; at = source.find("\nKERNEL ", at + 1)) {
    size_t end = source.find('(', at);
    if (source.substr(at, end - at).ends_with("__launch_bounds__")) end = source.find('(', end + 1);
    size_t start = source.find_last_of(" \n", end) + 1;
    source.insert(source.find("\n}\n", end) + 3, "LAUNCHER(" + source.substr(start, end - start) + ")\n");
  }
  return source;
}

float load(const void* from, int type, long at) {
  if (type == CUDA_F32) return ((const float*)from)[at];
  return (type == CUDA_BF16 ? from_bf16 : from_f16)(((const unsigned short*)from)[at]);
}

void store(void* to, int type, long at, float value) {
  if (type == CUDA_F32) {
    ((float*)to)[at] = value;
  } else {
    ((unsigned short*)to)[at] = (type == CUDA_BF16 ? to_bf16 : to_f16)(value);
  }
}

// Reads a column-major matrix, which may be transposed, into floats as [row, column].
std::vector<float> matrix(const void* from, int type, int is_transposed, long rows, long columns, long leading,
                          long first) {
  std::vector<float> values(rows * columns);
  for (long row = 0; row < rows; row++) {
    for (long column = 0; column < columns; column++) {
      long at = first + (is_transposed ? row * leading + column : column * leading + row);
      values[row * columns + column] = load(from, type, at);
    }
  }
  return values;
}

// It reads only the copies that `matrix` made, so the sanitizers need not slow it.
__attribute__((no_sanitize("address", "undefined"))) float dot(const float* left, const float* right, long length) {
  float sum = 0;
  for (long at = 0; at < length; at++) sum += left[at] * right[at];
  return sum;
}

}  // namespace

extern "C" {

// The driver.

int cuInit(unsigned) { return SUCCESS; }
int cuDriverGetVersion(int* version) { return give(version, setting("EMULATOR_DRIVER", 13000)); }
int cuDeviceGetCount(int* count) { return give(count, setting("EMULATOR_GPUS", 1)); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return give(bytes, MEMORY_BYTES); }
int cuDevicePrimaryCtxRetain(void** context, int) { return give_handle(context); }
int cuCtxSetCurrent(void*) { return SUCCESS; }
int cuDeviceGetDefaultMemPool(void** pool, int) { return give_handle(pool); }
int cuMemPoolSetAttribute(void*, int, void*) { return SUCCESS; }
int cuMemPoolTrimTo(void*, size_t) { return SUCCESS; }
int cuStreamCreate(void** stream, unsigned) { return give_handle(stream); }
int cuStreamSynchronize(void*) { return crash; }
int cuStreamDestroy_v2(void*) { return SUCCESS; }
int cuModuleUnload(void*) { return SUCCESS; }
int cuFuncSetAttribute(void*, int, int bytes) { return bytes <= shared_bytes() ? SUCCESS : INVALID_VALUE; }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  std::lock_guard lock(allocating);
  return give(free, free_bytes) + give(total, MEMORY_BYTES);
}

int cuDeviceGetName(char* name, int length, int) {
  strncpy(name, "Emulated GPU", length - 1);
  return SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED_BYTES = 97;
  switch (attribute) {
    case MULTIPROCESSORS:
      return give(value, 132);
    case MAJOR:
      return give(value, setting("EMULATOR_CAPABILITY", 90) / 10);
    case MINOR:
      return give(value, setting("EMULATOR_CAPABILITY", 90) % 10);
    case SHARED_BYTES:
      return give(value, shared_bytes());
    default:
      return INVALID_VALUE;
  }
}

// New memory is NaN in every type, so reading what was never written shows.
int cuMemAllocAsync(void** address, size_t bytes, void*) {
  std::lock_guard lock(allocating);
  if (bytes > free_bytes) return OUT_OF_MEMORY;
  if (posix_memalign(address, 256, IS_DRY ? 1 : bytes)) return INVALID_VALUE;
  if (!IS_DRY) memset(*address, 0xff, bytes);
  free_bytes -= allocations[*address] = bytes;
  return SUCCESS;
}

int cuMemFreeAsync(void* address, void*) {
  std::lock_guard lock(allocating);
  free_bytes += allocations.extract(address).mapped();
  free(address);
  return SUCCESS;
}

int cuMemsetD8Async(void* address, unsigned char byte, size_t bytes, void*) {
  if (!IS_DRY) memset(address, byte, bytes);
  return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void*) {
  if (!IS_DRY) memcpy(to, from, bytes);
  return SUCCESS;
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void*) {
  if (!IS_DRY) memcpy(to, from, bytes);
  return SUCCESS;
}

// The emulator's compiled image is the path of a shared library.
int cuModuleLoadData(void** module, const char* image) {
  if (IS_DRY) return give_handle(module);
  *module = dlopen(image, RTLD_NOW);
  return *module ? SUCCESS : NOT_FOUND;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  if (IS_DRY) return give_handle(function);
  *function = dlsym(module, (std::string("launch_") + name).c_str());
  return *function ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(Launcher* launcher, unsigned x, unsigned y, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, void*, void** arguments, void**) {
  if (x == 0 || y == 0 || y > 65535 || threads == 0 || threads > 1024 || threads % 32) return INVALID_VALUE;
  if (int error = planted_error(launcher)) {
    if (error != ILLEGAL_ADDRESS) return error;
    crash = error;
  }
  if (!IS_DRY) launcher(x, y, threads, shared_bytes, arguments);
  return SUCCESS;
}

// NVRTC.

int nvrtcVersion(int* major, int* minor) { return give(major, setting("EMULATOR_NVRTC", 13)) + give(minor, 0); }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
  return give(program, new Program{source, "", ""});
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return SUCCESS;
}

// The built library is cached in EMULATOR_FOLDER, under a hash of its source and options.
int nvrtcCompileProgram(Program* program, int count, const char** options) {
  std::string defines;
  for (int index = 0; index < count; index++) {
    if (std::string(options[index]).starts_with("-D")) defines += std::string(" ") + options[index];
  }
  std::string source = host_source(program->source);
  std::string name = std::to_string(std::hash<std::string>()(source + defines));
  std::string own = name + "-" + std::to_string(gettid()), folder = std::string(getenv("EMULATOR_FOLDER")) + "/";
  program->library = folder + name + ".so";
  if (IS_DRY || std::filesystem::exists(program->library)) return SUCCESS;

  std::ofstream(folder + own + ".cpp") << source;
  std::string command = "cd \"$EMULATOR_FOLDER\" && LD_PRELOAD= g++ $EMULATOR_FLAGS -include intrinsics.h" + defines +
                        " " + own + ".cpp -o " + own + ".so && mv " + own + ".so " + name + ".so";
  if (system(command.c_str()) == 0) return SUCCESS;
  program->log = "error: g++ failed, with the messages above";
  return COMPILATION_FAILED;
}

int nvrtcGetCUBINSize(Program* program, size_t* size) { return give(size, program->library.size() + 1); }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give(size, program->log.size() + 1); }

int nvrtcGetCUBIN(Program* program, char* to) {
  memcpy(to, program->library.c_str(), program->library.size() + 1);
  return SUCCESS;
}

int nvrtcGetProgramLog(Program* program, char* to) {
  memcpy(to, program->log.c_str(), program->log.size() + 1);
  return SUCCESS;
}

// cuBLAS.

int cublasCreate_v2(void** handle) { return give_handle(handle); }
int cublasDestroy_v2(void*) { return SUCCESS; }
int cublasSetMathMode(void*, int) { return SUCCESS; }
int cublasSetStream_v2(void*, void*) { return SUCCESS; }

// c [m, n] = alpha x a [m, k] x b [k, n] + beta x c, all column-major. It refuses the types and the leading dimensions
// that cuBLAS refuses.
int cublasGemmStridedBatchedEx(void*, int a_is_transposed, int b_is_transposed, int m, int n, int k, const float* alpha,
                               const void* a, int a_type, int a_leading, long a_stride, const void* b, int b_type,
                               int b_leading, long b_stride, const float* beta, void* c, int c_type, int c_leading,
                               long c_stride, int batch, int, int) {
  if (a_type != b_type || (c_type != a_type && c_type != CUDA_F32)) return CUBLAS_NOT_SUPPORTED;
  if (a_leading < std::max(1, a_is_transposed ? k : m) || b_leading < std::max(1, b_is_transposed ? n : k) ||
      c_leading < std::max(1, m)) {
    return CUBLAS_INVALID_VALUE;
  }
  if (batch == 1 && n > setting("EMULATOR_MOST_ROWS", n)) return CUBLAS_ALLOCATION_FAILED;
  for (long index = 0; index < batch && !IS_DRY; index++) {
    std::vector<float> rows = matrix(a, a_type, a_is_transposed, m, k, a_leading, index * a_stride);
    std::vector<float> columns = matrix(b, b_type, !b_is_transposed, n, k, b_leading, index * b_stride);
    for (long row = 0; row < m; row++) {
      for (long column = 0; column < n; column++) {
        long at = index * c_stride + column * c_leading + row;
        float product = *alpha * dot(rows.data() + row * k, columns.data() + column * k, k);
        store(c, c_type, at, *beta == 0 ? product : product + *beta * load(c, c_type, at));
      }
    }
  }
  return SUCCESS;
}
}
