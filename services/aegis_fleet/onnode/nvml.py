"""NVML's answers as they come. A call that fails gives its error code in place of a value."""

from __future__ import annotations

import ctypes
from typing import Any

LIBRARY = "libnvidia-ml.so.1"
LIBRARY_NOT_FOUND = 12


def ask_nvml() -> dict[str, Any]:
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return {"init": {"error": LIBRARY_NOT_FOUND, "text": f"{LIBRARY} is not installed"}}
    import pynvml as nvml

    def ask(call: Any, *arguments: object) -> Any:
        try:
            value = call(*arguments)
        except Exception as error:  # One odd answer must not cost all the others.
            return {"error": getattr(error, "value", nvml.NVML_ERROR_UNKNOWN), "text": str(error)}
        return value.decode() if isinstance(value, bytes) else value

    def fabric(handle: object) -> list[int]:
        info = nvml.c_nvmlGpuFabricInfo_t()
        nvml.nvmlDeviceGetGpuFabricInfo(handle, ctypes.byref(info))
        return [info.state, info.status]

    def gpu(index: int) -> dict[str, Any]:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        reasons = ask(nvml.nvmlDeviceGetCurrentClocksEventReasons, handle)
        uncorrected = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
        return {
            "name": ask(nvml.nvmlDeviceGetName, handle),
            "pci": ask(lambda: nvml.nvmlDeviceGetPciInfo(handle).busId),
            "memory": ask(lambda: nvml.nvmlDeviceGetMemoryInfo(handle).total),
            "ecc": ask(nvml.nvmlDeviceGetTotalEccErrors, handle, *uncorrected),
            "rows": ask(nvml.nvmlDeviceGetRemappedRows, handle),
            # Drivers before 535 have only the older name.
            "reasons": reasons
            if isinstance(reasons, int)
            else ask(lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)),
            "links": [ask(nvml.nvmlDeviceGetNvLinkState, handle, link) for link in range(nvml.NVML_NVLINK_MAX_LINKS)],
            "fabric": ask(fabric, handle),
            "persistence": ask(nvml.nvmlDeviceGetPersistenceMode, handle),
            "mig": ask(nvml.nvmlDeviceGetMigMode, handle),
            "processes": ask(lambda: [process.pid for process in nvml.nvmlDeviceGetComputeRunningProcesses(handle)]),
            "width": ask(nvml.nvmlDeviceGetCurrPcieLinkWidth, handle),
            "max_width": ask(nvml.nvmlDeviceGetMaxPcieLinkWidth, handle),
        }

    if failure := ask(nvml.nvmlInit):
        return {"init": failure}
    count = ask(nvml.nvmlDeviceGetCount)
    return {
        "driver": ask(nvml.nvmlSystemGetDriverVersion),
        "library": ask(nvml.nvmlSystemGetNVMLVersion),
        "cuda": ask(nvml.nvmlSystemGetCudaDriverVersion),
        "gpus": [ask(gpu, index) for index in range(count)] if isinstance(count, int) else count,
    }
