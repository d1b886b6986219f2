// NVIDIA's driver and NVRTC, as far as respool uses them, played by the host's C++ compiler. It is
// built against NVIDIA's own headers, so the names and constants are the real ones.
//
// It is stricter than a card: a buffer starts as NaN and ends at an inaccessible page, and a call
// outside its device's context aborts. These variables change what it does:
//
//   MOCK_CARDS    the number of cards, by default 1
//   MOCK_DRIVER   the driver's version, by default 13000
//   MOCK_FREE     the bytes that can be allocated on a card, whatever it claims to have
//   MOCK_FAIL     a function that fails
//   MOCK_LOG      a file that gets a line for each compilation and each launch

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#define REQUIRE(condition) \
    if (!(condition)) std::fprintf(stderr, "mock: %s needs %s\n", __func__, #condition), std::abort()
#define MAY_FAIL(status) \
    if (std::getenv("MOCK_FAIL") && !std::strcmp(std::getenv("MOCK_FAIL"), __func__)) return status

struct CUctx_st { int card; };
struct CUstream_st { int card; };
struct CUmod_st { int card; void *library; };
struct _nvrtcProgram { std::string source, cubin, log; };

namespace {

// What CUDA C++ has built in.
const char *BUILT_INS = R"(
#include <cmath>
#include <cstring>
#include <utility>
using namespace std;
#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
static thread_local struct { unsigned x; } blockIdx, threadIdx;
template <class To, class From> To bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
#define __double_as_longlong(x) bits<long long, double>(x)
#define __longlong_as_double(x) bits<double, long long>(x)
#define __float_as_uint(x) bits<unsigned, float>(x)
#define __uint_as_float(x) bits<float, unsigned>(x)
static unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
template <class... P, size_t... I> void call(void (*kernel)(P...), void **values, index_sequence<I...>) {
    kernel(*(P *)values[I]...);
}
template <class... P> void grid(void (*kernel)(P...), unsigned blocks, unsigned threads, void **values) {
    // Backwards, since a card promises no order.
    for (blockIdx.x = blocks; blockIdx.x-- > 0;)
        for (threadIdx.x = threads; threadIdx.x-- > 0;) call(kernel, values, index_sequence_for<P...>());
}
)";

const size_t PAGE = sysconf(_SC_PAGESIZE);

struct Allocation { int card; size_t bytes; char *start; size_t mapped; };
std::map<CUdeviceptr, Allocation> allocations;
std::mutex mutex;
thread_local std::vector<CUcontext> contexts;

long setting(const char *name, long otherwise) {
    return std::getenv(name) ? std::atol(std::getenv(name)) : otherwise;
}

void note(const std::string &line) {
    std::lock_guard<std::mutex> lock(mutex);
    if (const char *path = std::getenv("MOCK_LOG")) std::ofstream(path, std::ios::app) << line << "\n";
}

int current() {
    REQUIRE(!contexts.empty());
    return contexts.back()->card;
}

void *checked(CUdeviceptr buffer, size_t bytes, CUstream stream) {
    std::lock_guard<std::mutex> lock(mutex);
    const Allocation &own = allocations.at(buffer);
    REQUIRE(bytes <= own.bytes && own.card == current() && stream->card == current());
    return (void *)buffer;
}

std::string read(const std::string &path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

std::string new_path() {
    static int count = 0;
    std::lock_guard<std::mutex> lock(mutex);
    return "./mock-" + std::to_string(getpid()) + "-" + std::to_string(count++);
}

}  // namespace

CUresult cuInit(unsigned) {
    return setting("MOCK_CARDS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int *version) {
    return *version = setting("MOCK_DRIVER", 13000), CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char **text) {
    return *text = error == CUDA_ERROR_NO_DEVICE ? "no device is detected" : "a mock failure", CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int *count) { return *count = setting("MOCK_CARDS", 1), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = 100 + ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int len, CUdevice device) {
    return std::snprintf(name, len, "Mock %c", 'A' + device - 100), CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = 1ull << 33, CUDA_SUCCESS; }

// The third card is too old for this NVRTC.
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 1, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return *value = CU_COMPUTEMODE_DEFAULT, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = device == 102 ? 6 : 8, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = device == 102 ? 1 : 9, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return *context = new CUctx_st{device - 100}, CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) {
    REQUIRE(contexts.empty());
    return contexts.push_back(context), CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext *context) {
    REQUIRE(!contexts.empty());
    return *context = contexts.back(), contexts.pop_back(), CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    return *stream = new CUstream_st{current()}, CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream stream) {
    REQUIRE(stream->card == current());
    return CUDA_SUCCESS;
}
CUresult cuStreamDestroy(CUstream stream) { return delete stream, CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr *buffer, size_t bytes) {
    REQUIRE(bytes > 0);
    std::lock_guard<std::mutex> lock(mutex);
    size_t used = bytes, mapped = (bytes + PAGE - 1) / PAGE * PAGE + PAGE;
    for (auto &[_, other] : allocations) used += other.card == current() ? other.bytes : 0;
    if (used > (size_t)setting("MOCK_FREE", 1l << 33)) return CUDA_ERROR_OUT_OF_MEMORY;
    char *start = (char *)mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(start, 0xFF, mapped);
    mprotect(start + mapped - PAGE, PAGE, PROT_NONE);
    *buffer = (CUdeviceptr)(start + mapped - PAGE - bytes);
    allocations[*buffer] = {current(), bytes, start, mapped};
    return CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr buffer) {
    std::lock_guard<std::mutex> lock(mutex);
    const Allocation own = allocations.at(buffer);
    REQUIRE(own.card == current());
    return munmap(own.start, own.mapped), allocations.erase(buffer), CUDA_SUCCESS;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return std::memcpy(checked(to, bytes, stream), from, bytes), CUDA_SUCCESS;
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return std::memcpy(to, checked(from, bytes, stream), bytes), CUDA_SUCCESS;
}

// A cubin is its length, and then a shared library.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    const std::string path = new_path();
    size_t len;
    std::memcpy(&len, image, sizeof len);
    std::ofstream(path).write((const char *)image + sizeof len, len);
    *module = new CUmod_st{current(), dlopen(path.c_str(), RTLD_NOW)};
    return (*module)->library ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    REQUIRE(module->card == current());
    *function = (CUfunction)dlsym(module->library, (std::string("launch_") + name).c_str());
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuModuleUnload(CUmodule module) { return delete module, CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned layers,
                        unsigned threads, unsigned height, unsigned depth, unsigned shared,
                        CUstream stream, void **values, void **extra) {
    MAY_FAIL(CUDA_ERROR_LAUNCH_FAILED);
    REQUIRE(blocks > 0 && rows * layers * height * depth == 1 && !shared && !extra);
    REQUIRE(stream->card == current());
    note("launch on " + std::to_string(current()));
    ((void (*)(unsigned, unsigned, void **))function)(blocks, threads, values);
    return CUDA_SUCCESS;
}

nvrtcResult nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, NVRTC_SUCCESS; }
const char *nvrtcGetErrorString(nvrtcResult) { return "NVRTC_ERROR_COMPILATION"; }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = 2, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *list) { return list[0] = 89, list[1] = 90, NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int,
                               const char *const *, const char *const *) {
    return *program = new _nvrtcProgram{source, "", "the mock was told to fail"}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    MAY_FAIL(NVRTC_ERROR_COMPILATION);
    std::string flags, source = BUILT_INS + program->source, path = new_path();
    for (int i = 0; i < count; ++i) flags += options[i];
    REQUIRE(flags.find("--fmad=false") != flags.npos && flags.find("=sm_89") != flags.npos);
    for (size_t at = 0; (at = program->source.find("\nKERNEL ", at)) != source.npos;) {
        at += std::strlen("\nKERNEL ");
        const std::string name = program->source.substr(at, program->source.find('(', at) - at);
        source += "extern \"C\" void launch_" + name + "(unsigned b, unsigned t, void **v) { grid(" +
                  name + ", b, t, v); }\n";
    }
    note("compile");
    std::ofstream(path + ".cpp") << source;
    const std::string command = "c++ -std=c++17 -ffp-contract=off -shared -fPIC -o " + path + " " + path + ".cpp";
    const bool failed = std::system((command + " 2>" + path + ".log").c_str());
    const std::string library = read(path);
    const size_t len = library.size();
    program->cubin = std::string((const char *)&len, sizeof len) + library;
    program->log = read(path + ".log");
    return failed ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *len) {
    return *len = program->log.size() + 1, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *to) {
    return std::strcpy(to, program->log.c_str()), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *len) {
    return *len = program->cubin.size(), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *to) {
    return program->cubin.copy(to, program->cubin.size()), NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) { return delete *program, NVRTC_SUCCESS; }
