package health

import (
	"testing"

	"gpushard/internal/result"
)

func TestReportedFailures(t *testing.T) {
	for want, outputs := range map[result.Cause][]string{
		result.CauseDevice: {
			"RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
			"torch.AcceleratorError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
			"cupy_backends.cuda.api.runtime.CUDARuntimeError: cudaErrorECCUncorrectable",
			"INTERNAL: failed to synchronize the stream: CUDA_ERROR_LAUNCH_FAILED",
			"Unable to determine the device handle for GPU3: 0000:5D:00.0: Unknown Error",
			"amdgpu 0000:03:00.0: amdgpu: MES(0) failed to respond to msg=REMOVE_QUEUE",
			"pynvml.NVMLError_GpuIsLost: GPU is lost",
			"NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\nNCCL error: unhandled cuda error",
		},
		result.CauseCrowding: {
			"ValueError: Free memory on device cuda:0 (20.00/80.00 GiB) on startup is less than desired GPU memory utilization (0.9, 72.00 GiB).",
			"AssertionError: Error in memory profiling. Initial free memory 70.1 GiB, current free memory 75.0 GiB.",
			"torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB",
			"CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
			"RuntimeError: miopenStatusAllocFailed",
			"OOM when allocating tensor with shape[9,9] and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc",
			"NCCL WARN Failed to CUDA calloc 6291456 bytes\nNCCL error: unhandled cuda error",
			"out of resource: shared memory, Required: 131072, Hardware limit: 65536\nTriton Error [HIP]: out of memory",
			"RuntimeError: Unable to initialize backend 'cuda': CUDA_ERROR_OUT_OF_MEMORY",
			"[ RUN      ] Alloc.Big\nhipMalloc: hipErrorOutOfMemory",
			"[ RUN      ] A.a\nout of memory\n[  FAILED  ] A.a\n[ RUN      ] A.b\nGPU Hang\n[       OK ] A.b",
		},
		result.CauseSetup: {
			"RuntimeError: No HIP GPUs are available",
			"RuntimeError: CUDA unknown error - this may be due to an incorrectly set up environment, e.g. changing env variable",
			"NCCL WARN Error while creating shared memory segment /dev/shm/nccl-Xa1 (size 9637888)",
			"hipLaunchKernel returned hipErrorInvalidDeviceFunction",
			"CUDARuntimeError: cudaErrorInsufficientDriver",
			"Failed to load PTX text as a module: CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
			"rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat: No such file or directory for GPU arch : gfx1103",
			"NCCL WARN Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1b000",
			"RuntimeError: Unable to initialize backend 'rocm': FAILED_PRECONDITION",
			"RuntimeError: 0 active drivers ([]). There should only be one.",
		},
		result.CauseTest: {
			"CUDA error: an illegal instruction was encountered\nCUBLAS_STATUS_ALLOC_FAILED",
			"RuntimeError: CUDA error: misaligned address\nCUBLAS_STATUS_ALLOC_FAILED",
			"triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 65536",
			"[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=ALLREDUCE)",
		},
	} {
		for _, output := range outputs {
			if got, line := classifyInPieces(nil, output, 64); got != want || line == "" {
				t.Errorf("%q: got %s from the line %q, want %s", output, got, line, want)
			}
		}
	}
}

func TestNearMisses(t *testing.T) {
	for _, output := range []string{
		"amdgpu: 1 correctable ECC error was logged",
		"NVLink is up; 0 errors detected during the execution",
		"peer access is not supported between these two devices",
		"Free memory on device cuda:0 is 70 GiB; desired GPU memory utilization is 0.9",
		"INFO:jax._src.xla_bridge:Unable to initialize backend 'tpu': INTERNAL: Failed to open libtpu.so",
		"LLVM ERROR: out of memory",
		"OOM when allocating tensor with shape[9,9] and type float on /job:localhost/replica:0/task:0/device:CPU:0 by allocator cpu",
		"hipFree returned hipErrorInvalidDevicePointer",
		"the server failed to respond to msg=PING",
		"Out of memory: Killed process 4242 (python3)",
		"java.lang.OutOfMemoryError: Java heap space",
		"cc1plus: out of memory allocating 65536 bytes",
		"[ RUN      ] Allocator.OutOfMemoryError\n[       OK ] Allocator.OutOfMemoryError (1 ms)",
		"[  FAILED  ] Names/Error.HasText/hipErrorLaunchFailure",
		"test_errors.py::test_text[GPU Hang] PASSED [ 50%]",
		"[ RUN      ] Alloc.TooBig\nhipMalloc: out of memory\n[       OK ] Alloc.TooBig (1 ms)\n[ RUN      ] Sum.Race\n[  FAILED  ] Sum.Race",
		"    except torch.OutOfMemoryError:",
		`        if "out of memory" in str(error):`,
		`>       with pytest.raises(RuntimeError, match="unspecified launch failure"):`,
		"E       Failed: DID NOT RAISE <class 'torch.OutOfMemoryError'>",
		"// CHECK: error: out of memory",
		"AllocatorTest.HandlesOutOfMemory failed",
		"runtime error: load of misaligned address 0x1 for type 'int'",
		"Illegal instruction (core dumped)",
		"RESOURCE_EXHAUSTED: gRPC message exceeds maximum size",
		"CUBLAS_STATUS_SUCCESS, rocblas_status_success, miopenStatusSuccess",
		"ok       health: no lost device or uncorrectable ECC error on 8 GPUs",
	} {
		if cause, line := classifyInPieces(nil, output+"\n", 64); cause != result.CauseTest || line != "" {
			t.Errorf("%q: got %s from the line %q, want no match", output, cause, line)
		}
	}
}
