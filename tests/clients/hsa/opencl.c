/* OpenCL's buffers, against the CPU. It prints `ok: ...` for each check, and ends at the first that fails. */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

#define COUNT 100000
#define BYTES (COUNT * sizeof(cl_uint))

#define CL(call) ((error = (call)) ? errx(1, "line %d: error %d", __LINE__, error) : (void)0)
/* Calls a function whose last argument takes the error. */
#define MADE(function, ...) ({ __auto_type made = function(__VA_ARGS__, &error); CL(error); made; })

static cl_int error;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
/* The CPU does to `wanted` what the GPU does to `buffer`. */
static cl_mem buffer;
static cl_uint wanted[COUNT], scratch[COUNT];

static void check(int passed, const char *what)
{
	if (!passed)
		errx(1, "FAILED: %s", what);
	printf("ok: %s\n", what);
}

static int agrees(void)
{
	memset(scratch, 0, BYTES);
	CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, scratch, 0, NULL, NULL));
	return !memcmp(scratch, wanted, BYTES);
}

static void step(cl_mem memory, cl_uint addend, cl_event *event)
{
	CL(clSetKernelArg(kernel, 0, sizeof(memory), &memory));
	CL(clSetKernelArg(kernel, 1, sizeof(addend), &addend));
	CL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ COUNT }, NULL, 0, NULL, event));
	for (int i = 0; i < COUNT; i++)
		wanted[i] = wanted[i] * 3 + addend;
}

static void start(void)
{
	cl_queue_properties properties[] = { CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0 };
	cl_platform_id platform;
	char name[64];

	CL(clGetPlatformIDs(1, &platform, NULL));
	CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
	CL(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name), name, NULL));
	context = MADE(clCreateContext, NULL, 1, &device, NULL, NULL);
	queue = MADE(clCreateCommandQueueWithProperties, context, device, properties);
	buffer = MADE(clCreateBuffer, context, CL_MEM_READ_WRITE, BYTES, NULL);
	check(!strcmp(name, "gfx1102"), "device");
}

static void transfers(void)
{
	cl_uint filling = 0x01020304;

	for (cl_uint i = 0; i < COUNT; i++)
		wanted[i] = i * 0x9e3779b1;
	CL(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, wanted, 0, NULL, NULL));
	check(agrees(), "write_and_read");

	CL(clEnqueueCopyBuffer(queue, buffer, buffer, 3, 200001, 70001, 0, NULL, NULL));
	memcpy((char *)wanted + 200001, (char *)wanted + 3, 70001);
	check(agrees(), "copy");

	CL(clEnqueueFillBuffer(queue, buffer, &filling, 4, 400, 4 * 777, 0, NULL, NULL));
	for (int i = 0; i < 777; i++)
		wanted[100 + i] = filling;
	check(agrees(), "fill");

	cl_uint *mapped = MADE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 4000, 8000, 0, NULL, NULL);
	int was_right = !memcmp(mapped, wanted + 1000, 8000);
	mapped[1999] = wanted[2999] = 5;
	CL(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
	check(was_right && agrees(), "map");
}

/* A box goes down to the host, up to another place, and across to a third. Each has its own pitches. */
static void rectangles(void)
{
	const size_t box[] = { 36, 5, 3 }, zero[3] = {}, first[] = { 8, 1, 2 }, second[] = { 4, 2, 50 }, third[] = { 12, 0, 90 };
	char host[3 * 400], *bytes = (char *)wanted;

	CL(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, first, zero, box, 100, 2000, 40, 400, host, 0, NULL, NULL));
	CL(clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, second, zero, box, 128, 1024, 40, 400, host, 0, NULL, NULL));
	CL(clEnqueueCopyBufferRect(queue, buffer, buffer, second, third, box, 128, 1024, 128, 1024, 0, NULL, NULL));
	for (int z = 0; z < 3; z++) {
		for (int y = 0; y < 5; y++) {
			char *row = bytes + 8 + 100 * (1 + y) + 2000 * (2 + z);

			memcpy(bytes + 4 + 128 * (2 + y) + 1024 * (50 + z), row, 36);
			memcpy(bytes + 12 + 128 * y + 1024 * (90 + z), row, 36);
		}
	}
	check(agrees(), "rectangles");
}

static void use(cl_program program)
{
	CL(clBuildProgram(program, 1, &device, "", NULL, NULL));
	if (kernel)
		CL(clReleaseKernel(kernel));
	kernel = MADE(clCreateKernel, program, "advance");
	CL(clReleaseProgram(program));
}

static void programs(void)
{
	const char *source = "kernel void advance(global uint *data, uint addend) {"
			     "    data[get_global_id(0)] = data[get_global_id(0)] * 3 + addend; }";
	static unsigned char binary[1 << 20];
	cl_program program = MADE(clCreateProgramWithSource, context, 1, &source, NULL);
	size_t size;

	use(program);
	step(buffer, 1, NULL);
	check(agrees(), "kernel_from_source");

	CL(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, NULL));
	if (size > sizeof(binary))
		errx(1, "the binary has %zu bytes", size);
	CL(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(void *), &(void *){ binary }, NULL));
	use(MADE(clCreateProgramWithBinary, context, 1, &device, &size, &(const unsigned char *){ binary }, NULL));
	step(buffer, 2, NULL);
	check(agrees(), "kernel_from_binary");
}

/* A kernel, and then a copy. Each has a length, and they come in order. */
static void profiling(void)
{
	cl_ulong times[4];
	cl_event events[2];

	step(buffer, 3, &events[0]);
	CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, scratch, 0, NULL, &events[1]));
	CL(clWaitForEvents(2, events));
	for (int i = 0; i < 2; i++) {
		CL(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof(*times), &times[2 * i], NULL));
		CL(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof(*times), &times[2 * i + 1], NULL));
		CL(clReleaseEvent(events[i]));
	}
	check(0 < times[0] && times[0] < times[1] && times[0] < times[2] && times[2] < times[3] && times[1] < times[3] &&
	      times[3] - times[0] < 60e9 && !memcmp(scratch, wanted, BYTES), "profiling");
}

static void host_pointer(void)
{
	memcpy(scratch, wanted, BYTES);
	cl_mem own = MADE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, scratch);
	step(own, 4, NULL);
	void *mapped = MADE(clEnqueueMapBuffer, queue, own, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL);
	check(mapped == scratch && !memcmp(scratch, wanted, BYTES), "host_pointer");
	CL(clEnqueueUnmapMemObject(queue, own, mapped, 0, NULL, NULL));
	CL(clFinish(queue));
	CL(clReleaseMemObject(own));
}

int main(void)
{
	setlinebuf(stdout);
	start();
	transfers();
	rectangles();
	programs();
	profiling();
	host_pointer();
	CL(clReleaseKernel(kernel));
	CL(clReleaseMemObject(buffer));
	CL(clReleaseCommandQueue(queue));
	CL(clReleaseContext(context));
	return 0;
}
