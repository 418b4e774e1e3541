// Package health tells a sick GPU from a bad test: it classes a failure by its output, reads the
// devices, and quarantines a GPU on evidence. It never resets one.
package health

import "gpushard/internal/result"

// sign is a kind of message. When output holds several, the greatest decides.
type sign int

const (
	signNone sign = iota
	// signSymptom is the test's own failure if nothing else is said. It may follow from any other sign.
	signSymptom
	signSetup
	signCrowding
	signTest
	signDevice
)

var causes = [...]result.Cause{
	signNone:     result.CauseTest,
	signSymptom:  result.CauseTest,
	signSetup:    result.CauseSetup,
	signCrowding: result.CauseCrowding,
	signTest:     result.CauseTest,
	signDevice:   result.CauseDevice,
}

// Where the messages are written.
const (
	fromROCr       = "ROCr: core/runtime/runtime.cpp"
	fromROCrStatus = "ROCr: core/runtime/hsa.cpp"
	fromHIP        = "HIP: hipamd/src/hip_error.cpp"
	fromHIPFaults  = "HIP: rocclr/device/rocm/rocdevice.cpp, as its logs name it"
	fromBoth       = "HIP: hipamd/src/hip_error.cpp; CUDA: cudaGetErrorString"
	fromCUDA       = "CUDA: cudaGetErrorString and cudaGetErrorName"
	fromCUDADriver = "CUDA: cuGetErrorName"
	fromNVML       = "NVML: nvmlErrorString, and nvidia-smi"
	fromAMDGPU     = "Linux: drivers/gpu/drm/amd/amdgpu (amdgpu_job.c, amdgpu_device.c, mes_v*.c)"
	fromNVIDIA     = "NVIDIA: the kernel driver's log"
	fromNCCL       = "NCCL and RCCL: src/init.cc, src/include/alloc.h, src/transport/nvls.cc, src/misc/shmutils.cc"
	fromPyTorch    = "PyTorch: c10/cuda, torch/csrc/distributed/c10d"
	fromJAX        = "JAX: jax/_src/xla_bridge.py"
	fromXLA        = "XLA and TensorFlow: stream_executor, pjrt/gpu, tsl/framework, core/framework/op_kernel.cc"
	fromMIOpen     = "MIOpen: miopenGetErrorString"
	fromROCBLAS    = "rocBLAS: rocblas_status_to_string, tensile_host.cpp"
	fromLibraries  = "cuBLAS, cuDNN, cuSOLVER, cuSPARSE and their hip twins: the names of their statuses"
	fromTriton     = "Triton: runtime/errors.py, runtime/driver.py"
	fromVLLM       = "vLLM: v1/worker, v1/core/kv_cache_utils.py"
)

// messages are pieces of what the runtimes, their kernel drivers and the frameworks print. A
// program may print an error's text or its name, so both are here. None is shorter than shortestMessage.
var messages = [...]struct {
	text   string
	sign   sign
	source string
}{
	{"reason :ECC", signDevice, fromROCr},
	{"DRAM ECC failure", signDevice, fromROCr},
	{"SRAM ECC failure", signDevice, fromROCr},
	{"uncorrectable ECC error", signDevice, fromBoth},
	{"hipErrorECCNotCorrectable", signDevice, fromHIP},
	{"cudaErrorECCUncorrectable", signDevice, fromCUDA},
	{"CUDA_ERROR_ECC_UNCORRECTABLE", signDevice, fromCUDADriver},
	{"uncorrectable NVLink error", signDevice, fromCUDA},
	{"cudaErrorNvlinkUncorrectable", signDevice, fromCUDA},
	{"CUDA_ERROR_NVLINK_UNCORRECTABLE", signDevice, fromCUDADriver},
	{"device lost from bus", signDevice, fromAMDGPU},
	{"GPU Recovery Failed", signDevice, fromAMDGPU},
	{"GPU has fallen off the bus", signDevice, fromNVIDIA},
	{"Unable to determine the device handle for", signDevice, fromNVML},
	{"GPU is lost", signDevice, fromNVML},
	{"GPU requires reset", signDevice, fromNVML},
	// These can be the test's doing or the GPU's. The retry on another GPU tells which.
	{"GPU Hang", signDevice, fromROCr},
	{"HW Exception by GPU", signDevice, fromROCr},
	{"Generic hang recovery", signDevice, fromROCr},
	{"HSA_STATUS_ERROR_FATAL", signDevice, fromROCrStatus},
	{"MES failed to respond", signDevice, fromAMDGPU},
	{") failed to respond to msg=", signDevice, fromAMDGPU}, // from gfx12 on it is MES(0) or MES(1)
	{"GPU reset begin", signDevice, fromAMDGPU},
	{"timeout, signaled seq=", signDevice, fromAMDGPU},
	{"peer GPU memory over nvlink or a hardware error", signDevice, fromCUDA},
	{"cudaErrorContained", signDevice, fromCUDA},
	{"CUDA_ERROR_CONTAINED", signDevice, fromCUDADriver},
	{"unspecified launch failure", signDevice, fromBoth},
	{"hipErrorLaunchFailure", signDevice, fromHIP},
	{"cudaErrorLaunchFailure", signDevice, fromCUDA},
	{"CUDA_ERROR_LAUNCH_FAILED", signDevice, fromCUDADriver},
	{"the launch timed out and was terminated", signDevice, fromBoth},
	{"hipErrorLaunchTimeOut", signDevice, fromHIP},
	{"cudaErrorLaunchTimeout", signDevice, fromCUDA},
	{"CUDA_ERROR_LAUNCH_TIMEOUT", signDevice, fromCUDADriver},

	{"Memory access fault by GPU", signTest, fromROCr},
	{"Memory critical error by agent", signTest, fromROCr},
	{"Memory Fault Error", signTest, fromHIPFaults},
	{"HSA_STATUS_ERROR_MEMORY_FAULT", signTest, fromROCrStatus},
	{"HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", signTest, fromROCrStatus},
	{"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", signTest, fromROCrStatus},
	{"HSA_STATUS_ERROR_EXCEPTION", signTest, fromROCrStatus},
	{"illegal memory access was encountered", signTest, fromBoth},
	{"hipErrorIllegalAddress", signTest, fromHIP},
	{"cudaErrorIllegalAddress", signTest, fromCUDA},
	{"CUDA_ERROR_ILLEGAL_ADDRESS", signTest, fromCUDADriver},
	{"illegal instruction was encountered", signTest, fromCUDA},
	{"cudaErrorIllegalInstruction", signTest, fromCUDA},
	{"CUDA_ERROR_ILLEGAL_INSTRUCTION", signTest, fromCUDADriver},
	{"CUDA error: misaligned address", signTest, fromPyTorch},
	{"cudaErrorMisalignedAddress", signTest, fromCUDA},
	{"CUDA_ERROR_MISALIGNED_ADDRESS", signTest, fromCUDADriver},
	{"device-side assert triggered", signTest, fromBoth},
	{"CUDA_ERROR_ASSERT", signTest, fromCUDADriver},
	{"hardware stack error", signTest, fromCUDA}, // a kernel overran its stack
	{"invalid program counter", signTest, fromCUDA},

	{"out of memory", signCrowding, fromBoth},
	{"hipErrorOutOfMemory", signCrowding, fromHIP},
	{"cudaErrorMemoryAllocation", signCrowding, fromCUDA},
	{"ERROR_OUT_OF_MEMORY", signCrowding, fromCUDADriver},
	{"HSA_STATUS_ERROR_OUT_OF_RESOURCES", signCrowding, fromROCrStatus},
	{"is/are busy or unavailable", signCrowding, fromCUDA},
	{"cudaErrorDevicesUnavailable", signCrowding, fromCUDA},
	{"CUDA_ERROR_DEVICE_UNAVAILABLE", signCrowding, fromCUDADriver},
	{"exclusive-thread device already in use", signCrowding, fromBoth},
	{"required to create MPS client have been exhausted", signCrowding, fromCUDA},
	{"required to support device connections have been exhausted", signCrowding, fromCUDA},
	{"Failed to CUDA calloc", signCrowding, fromNCCL},
	{"Failed to CUDA malloc", signCrowding, fromNCCL},
	{"OutOfMemoryError", signCrowding, fromPyTorch},
	{"Out of memory", signCrowding, fromXLA},
	{"OOM when allocating", signCrowding, fromXLA},
	{"Failed to allocate request for", signCrowding, fromXLA},
	{"miopenStatusAllocFailed", signCrowding, fromMIOpen},
	{"rocblas_status_memory_error", signCrowding, fromROCBLAS},
	{"STATUS_ALLOC_FAILED", signCrowding, fromLibraries},
	{"DEVICE_ALLOCATION_FAILED", signCrowding, fromLibraries},
	{"less than desired GPU memory utilization", signCrowding, fromVLLM},
	{"No available memory for the cache blocks", signCrowding, fromVLLM},
	{"larger than the available KV cache memory", signCrowding, fromVLLM},
	{"Error in memory profiling", signCrowding, fromVLLM}, // a neighbour freed memory while vLLM measured its own

	{"no ROCm-capable device is detected", signSetup, fromHIP},
	{"hipErrorNoDevice", signSetup, fromHIP},
	{"no CUDA-capable device is detected", signSetup, fromCUDA},
	{"cudaErrorNoDevice", signSetup, fromCUDA},
	{"CUDA_ERROR_NO_DEVICE", signSetup, fromCUDADriver},
	{"invalid device ordinal", signSetup, fromBoth},
	{"invalid device function", signSetup, fromBoth},
	{"ErrorInvalidDeviceFunction", signSetup, fromBoth},
	{"no kernel image is available", signSetup, fromBoth},
	{"device kernel image is invalid", signSetup, fromBoth},
	{"hipErrorNoBinaryForGpu", signSetup, fromHIP},
	{"cudaErrorNoKernelImageForDevice", signSetup, fromCUDA},
	{"CUDA_ERROR_NO_BINARY_FOR_GPU", signSetup, fromCUDADriver},
	{"HSA_STATUS_ERROR_INVALID_ISA", signSetup, fromROCrStatus},
	{"CUDA driver version is insufficient", signSetup, fromCUDA},
	{"ErrorInsufficientDriver", signSetup, fromBoth},
	{"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", signSetup, fromCUDADriver},
	{"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", signSetup, fromCUDADriver},
	{"CUDA_ERROR_SYSTEM_NOT_READY", signSetup, fromCUDADriver},
	{"CUDA driver is a stub library", signSetup, fromCUDA},
	{"PTX was compiled with an unsupported toolchain", signSetup, fromCUDA},
	{"unsupported display driver / cuda driver combination", signSetup, fromCUDA},
	{"forward compatibility was attempted on non supported HW", signSetup, fromCUDA},
	{"system not yet initialized", signSetup, fromCUDA}, // the NVLink fabric manager does not run
	{"Driver/library version mismatch", signSetup, fromNVML},
	{"Duplicate GPU detected", signSetup, fromNCCL},
	{"Multiple Ranks are using the same GPU", signSetup, fromNCCL},
	{"Failed to bind NVLink SHARP", signSetup, fromNCCL},
	{"Error while creating shared memory segment", signSetup, fromNCCL}, // a container's /dev/shm is too small
	{"No CUDA GPUs are available", signSetup, fromPyTorch},
	{"No HIP GPUs are available", signSetup, fromPyTorch}, // what PyTorch's ROCm build makes of the text above
	{"may be due to an incorrectly set up environment", signSetup, fromPyTorch},
	{"Found no NVIDIA driver on your system", signSetup, fromPyTorch},
	{"NVIDIA driver on your system is too old", signSetup, fromPyTorch},
	{"CUDA driver initialization failed", signSetup, fromPyTorch},
	// JAX logs the same words, without the exception's name, for each backend that it merely tried.
	{"RuntimeError: Unable to initialize backend", signSetup, fromJAX},
	{"no supported devices found for platform", signSetup, fromXLA},
	{"rocBLAS error: Cannot read", signSetup, fromROCBLAS},
	{"STATUS_ARCH_MISMATCH", signSetup, fromLibraries},
	{"RuntimeError: 0 active drivers", signSetup, fromTriton},

	{"too many resources requested for launch", signSymptom, fromBoth},
	{"HSA_STATUS_ERROR_OUT_OF_REGISTERS", signSymptom, fromROCrStatus},
	{"unhandled cuda error", signSymptom, fromNCCL},
	{"remote process exited or there was a network error", signSymptom, fromNCCL},
	{"Watchdog caught collective operation timeout", signSymptom, fromPyTorch},
	{"miopenStatusInternalError", signSymptom, fromMIOpen},
	{"miopenStatusUnknownError", signSymptom, fromMIOpen},
	{"rocblas_status_internal_error", signSymptom, fromROCBLAS},
	{"STATUS_EXECUTION_FAILED", signSymptom, fromLibraries},
	{"out of resource:", signSymptom, fromTriton}, // a kernel needs more than any such GPU has
}

// How googletest marks the start of a case, and its pass.
const caseStarts, casePassed = "[ RUN      ] ", "[       OK ] "

// notOfTheGPU marks a line on which a message says nothing of the GPU.
var notOfTheGPU = [...]string{
	// The host's memory, which having the GPU alone does not help.
	"LLVM ERROR: out of memory", "Out of memory: Kill", "java.lang.OutOfMemoryError", "JavaScript heap out of memory",
	"cc1plus: out of memory", "runtime: out of memory", " by allocator cpu", " by allocator mklcpu",
	// The names of cases, as googletest and pytest list them.
	caseStarts, casePassed, "[  SKIPPED ] ", "[  FAILED  ] ", " PASSED ",
	// A test's own source, which pytest and FileCheck quote when it fails.
	"pytest.raises(", "assertRaises", "DID NOT RAISE", "except torch.", `" in str(`, `' in str(`, "// CHECK", "# CHECK", "; CHECK",
	// What doctor says of errors that are long past.
	"no lost device or uncorrectable ECC error",
}
