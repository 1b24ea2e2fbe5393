// opencl_launcher PLATFORM SOURCE: builds the self-test's kernels with OpenCL, and launches them on request.
//
// A request on the input is followed by the data. The reply is the data and then the tally, as the kernel left them.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Request {
    char kernel[32];
    cl_ulong groups, group_size, data_bytes, tally_bytes;
    cl_ulong numbers[3];
};

static cl_int status;

static void check(const char* what) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s gave error %d\n", what, status);
    exit(1);
}

#define TRY(call) (status = (call), check(#call))

static cl_device_id device_of(const char* wanted) {
    cl_platform_id platforms[16];
    cl_uint count;
    TRY(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint at = 0; at < count; ++at) {
        char name[256];
        cl_device_id device;
        TRY(clGetPlatformInfo(platforms[at], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (strcmp(name, wanted) != 0) continue;
        TRY(clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
        return device;
    }
    fprintf(stderr, "there is no platform %s\n", wanted);
    exit(1);
}

static cl_program build(cl_context context, cl_device_id device, const char* source) {
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check("clCreateProgramWithSource");
    if (clBuildProgram(program, 1, &device, "-cl-std=CL1.2 -w", NULL, NULL) == CL_SUCCESS) return program;
    static char log[1 << 16];
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    fputs(log, stderr);
    exit(1);
}

static void serve(cl_context context, cl_command_queue queue, cl_program program, const struct Request* request) {
    const size_t sizes[2] = {request->data_bytes, request->tally_bytes};
    void* contents[2] = {malloc(sizes[0]), calloc(1, sizes[1])};
    if (fread(contents[0], sizes[0], 1, stdin) != 1) exit(1);
    cl_kernel kernel = clCreateKernel(program, request->kernel, &status);
    check("clCreateKernel");
    cl_mem buffers[2];
    for (int at = 0; at < 2; ++at) {
        buffers[at] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizes[at], contents[at], &status);
        check("clCreateBuffer");
        TRY(clSetKernelArg(kernel, at, sizeof(cl_mem), &buffers[at]));
    }
    for (int at = 0; at < 3; ++at) TRY(clSetKernelArg(kernel, 2 + at, sizeof(cl_ulong), &request->numbers[at]));
    const size_t group_size = request->group_size, lanes = request->groups * group_size;
    TRY(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &lanes, &group_size, 0, NULL, NULL));
    for (int at = 0; at < 2; ++at) {
        TRY(clEnqueueReadBuffer(queue, buffers[at], CL_TRUE, 0, sizes[at], contents[at], 0, NULL, NULL));
        fwrite(contents[at], sizes[at], 1, stdout);
        clReleaseMemObject(buffers[at]);
        free(contents[at]);
    }
    clReleaseKernel(kernel);
    fflush(stdout);
}

int main(int count, char** words) {
    if (count != 3) return 2;
    cl_device_id device = device_of(words[1]);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check("clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check("clCreateCommandQueue");
    cl_program program = build(context, device, words[2]);
    for (struct Request request; fread(&request, sizeof request, 1, stdin) == 1;)
        serve(context, queue, program, &request);
    return 0;
}
