// Stands in for the NVIDIA driver, NVRTC and cuBLAS, as far as the engine calls them, so that all of its CUDA path runs
// on a host. "NVRTC" compiles the kernels' own source with g++ under the sanitizers, and device memory is the heap.
//
// Variables make it misbehave:
//   EMULATOR_DRIVER, EMULATOR_NVRTC, EMULATOR_CAPABILITY, EMULATOR_GPUS, EMULATOR_FREE_MB   what it says that it has
//   EMULATOR_FAULT       "old=>new": replaces that text in the kernels' source
//   EMULATOR_MOST_ROWS   a product of more rows runs out of memory
//   EMULATOR_DRY         launches and products do nothing, for counting them at a real model's size

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "halves.h"

namespace {

constexpr int SUCCESS = 0, INVALID_VALUE = 1, NOT_FOUND = 500, COMPILATION_FAILED = 6, CUBLAS_ALLOCATION_FAILED = 3;
constexpr int CUDA_F16 = 2, CUDA_BF16 = 14;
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

struct Program {
  std::string source, library, log;
};

// Returns the source with any planted fault, and with a launcher for each kernel that the compiler options enable.
std::string host_source(std::string source, bool has_tensor_cores) {
  if (const char* fault = getenv("EMULATOR_FAULT")) {
    std::string both = fault, old = both.substr(0, both.find("=>"));
    source.replace(source.find(old), old.size(), both.substr(old.size() + 2));
  }
  std::string launchers;
  for (size_t at = source.find("\nKERNEL "); at != std::string::npos; at = source.find("\nKERNEL ", at + 1)) {
    size_t end = source.find('(', at);
    if (source.substr(at, end - at).ends_with("__launch_bounds__")) end = source.find('(', end + 1);
    size_t start = source.find_last_of(" \n", end) + 1;
    std::string name = source.substr(start, end - start);
    if (has_tensor_cores || (name != "attend" && name != "merge")) launchers += "LAUNCHER(" + name + ")\n";
  }
  return source + launchers;
}

// Reads a column-major matrix, which may be transposed, into floats as [row, column].
std::vector<float> matrix(const void* from, int type, int is_transposed, long rows, long columns, long leading,
                          long first) {
  std::vector<float> values(rows * columns);
  for (long row = 0; row < rows; row++) {
    for (long column = 0; column < columns; column++) {
      long at = first + (is_transposed ? row * leading + column : column * leading + row);
      values[row * columns + column] = type == CUDA_BF16  ? from_bf16(((const unsigned short*)from)[at])
                                       : type == CUDA_F16 ? from_f16(((const unsigned short*)from)[at])
                                                          : ((const float*)from)[at];
    }
  }
  return values;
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
int cuStreamSynchronize(void*) { return SUCCESS; }
int cuStreamDestroy_v2(void*) { return SUCCESS; }
int cuModuleUnload(void*) { return SUCCESS; }
int cuFuncSetAttribute(void*, int, int bytes) { return bytes <= shared_bytes() ? SUCCESS : INVALID_VALUE; }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return give(free, size_t(setting("EMULATOR_FREE_MB", MEMORY_BYTES >> 20)) << 20) + give(total, MEMORY_BYTES);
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
  if (posix_memalign(address, 256, bytes)) return INVALID_VALUE;
  if (!getenv("EMULATOR_DRY")) memset(*address, 0xff, bytes);
  return SUCCESS;
}

int cuMemFreeAsync(void* address, void*) {
  free(address);
  return SUCCESS;
}

int cuMemsetD8Async(void* address, unsigned char byte, size_t bytes, void*) {
  memset(address, byte, bytes);
  return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void*) {
  memcpy(to, from, bytes);
  return SUCCESS;
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void*) {
  memcpy(to, from, bytes);
  return SUCCESS;
}

// The emulator's compiled image is the path of a shared library.
int cuModuleLoadData(void** module, const char* image) {
  *module = dlopen(image, RTLD_NOW);
  return *module ? SUCCESS : NOT_FOUND;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  *function = dlsym(module, (std::string("launch_") + name).c_str());
  return *function ? SUCCESS : NOT_FOUND;
}

typedef void Launcher(unsigned x, unsigned y, unsigned threads, unsigned shared_bytes, void** arguments);

int cuLaunchKernel(Launcher* launcher, unsigned x, unsigned y, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, void*, void** arguments, void**) {
  if (x == 0 || y == 0 || y > 65535 || threads == 0 || threads > 1024 || threads % 32) return INVALID_VALUE;
  if (!getenv("EMULATOR_DRY")) launcher(x, y, threads, shared_bytes, arguments);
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
  std::string source = host_source(program->source, defines.find("LARGE_GROUPS") != std::string::npos);
  std::string name = std::to_string(std::hash<std::string>()(source + defines));
  std::string own = name + "-" + std::to_string(gettid()), folder = std::string(getenv("EMULATOR_FOLDER")) + "/";
  program->library = folder + name + ".so";
  if (std::filesystem::exists(program->library)) return SUCCESS;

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
int cublasSetStream_v2(void*, void*) { return SUCCESS; }

// c [m, n] = alpha x a [m, k] x b [k, n] + beta x c, all column-major.
int cublasGemmStridedBatchedEx(void*, int a_is_transposed, int b_is_transposed, int m, int n, int k, const float* alpha,
                               const void* a, int a_type, int a_leading, long a_stride, const void* b, int b_type,
                               int b_leading, long b_stride, const float* beta, float* c, int, int c_leading,
                               long c_stride, int batch, int, int) {
  if (batch == 1 && n > setting("EMULATOR_MOST_ROWS", n)) return CUBLAS_ALLOCATION_FAILED;
  for (long index = 0; index < batch && !getenv("EMULATOR_DRY"); index++) {
    std::vector<float> left = matrix(a, a_type, a_is_transposed, m, k, a_leading, index * a_stride);
    std::vector<float> right = matrix(b, b_type, b_is_transposed, k, n, b_leading, index * b_stride);
    for (long row = 0; row < m; row++) {
      for (long column = 0; column < n; column++) {
        float sum = 0, &out = c[index * c_stride + column * c_leading + row];
        for (long inner = 0; inner < k; inner++) sum += left[row * k + inner] * right[inner * n + column];
        out = *beta == 0 ? *alpha * sum : *alpha * sum + *beta * out;
      }
    }
  }
  return SUCCESS;
}
}
