// An OpenCL driver with one card, which has no f64. So nothing is ever asked to run on it.

#include <cstdlib>
#include <cstring>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

template <class T> cl_int give(const T &value, void *to, size_t *size) {
    if (size) *size = sizeof value;
    if (to) std::memcpy(to, &value, sizeof value);
    return CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint, cl_platform_id *, cl_uint *count) { return give(1u, count, nullptr); }

cl_int clGetDeviceIDs(cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *count) {
    return give(1u, count, nullptr);
}

cl_int clGetDeviceInfo(cl_device_id, cl_device_info what, size_t, void *to, size_t *size) {
    switch (what) {
    case CL_DEVICE_NAME: return give("Single", to, size);
    case CL_DEVICE_TYPE: return give<cl_device_type>(CL_DEVICE_TYPE_GPU, to, size);
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE: return give<cl_bool>(CL_TRUE, to, size);
    default: return CL_INVALID_VALUE;
    }
}

#define NEVER(name) extern "C" void never_##name() __asm__(#name); void never_##name() { std::abort(); }
NEVER(clCreateContext) NEVER(clCreateCommandQueue) NEVER(clCreateBuffer) NEVER(clCreateKernel)
NEVER(clCreateProgramWithSource) NEVER(clCreateProgramWithBinary) NEVER(clBuildProgram)
NEVER(clGetProgramInfo) NEVER(clGetProgramBuildInfo) NEVER(clSetKernelArg) NEVER(clFinish)
NEVER(clEnqueueNDRangeKernel) NEVER(clEnqueueWriteBuffer) NEVER(clEnqueueReadBuffer)
NEVER(clReleaseKernel) NEVER(clReleaseProgram) NEVER(clReleaseMemObject) NEVER(clReleaseCommandQueue)
