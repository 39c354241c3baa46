// Stands in for ROCm's libraries, and hands each call to hip.py.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

static long forward(const char *name, long *arguments) {
  // CuPy frees its pools as Python ends.
  if (!Py_IsInitialized()) return hipSuccess;
  PyGILState_STATE lock = PyGILState_Ensure();
  // Not by way of `__import__`: the collector may call from a frame that has no builtins.
  PyObject *package = PyImport_ImportModuleLevel("emulator.hip", NULL, NULL, NULL, 0);
  PyObject *hip = package ? PyObject_GetAttrString(package, "hip") : NULL;
  PyObject *result = hip ? PyObject_CallMethod(hip, "call", "sl", name, (long)arguments) : NULL;
  long status = result ? PyLong_AsLong(result) : hipErrorUnknown;
  if (!result) PyErr_WriteUnraisable(hip);
  Py_XDECREF(result), Py_XDECREF(hip), Py_XDECREF(package);
  PyGILState_Release(lock);
  return status;
}

// Every call that is emulated takes only integers and pointers, and at most eleven.
#define FORWARD(name)                                                                         \
  long forward_##name(long, long, long, long, long, long, long, long, long, long,             \
                      long) __asm__(#name);                                                   \
  long forward_##name(long a, long b, long c, long d, long e, long f, long g, long h, long i, \
                      long j, long k) {                                                       \
    return forward(#name, (long[]){a, b, c, d, e, f, g, h, i, j, k});                         \
  }
// These register CuPy's own precompiled kernels, while the loader holds its lock.
#define IGNORE(name)                   \
  long ignore_##name() __asm__(#name); \
  long ignore_##name() { return 0; }
#include "build/symbols.h"

// Only HIP's header knows this structure's layout.
void describe(hipDeviceProp_t *card, const char *chip, int lanes, int lds, int units, long memory) {
  *card = (hipDeviceProp_t){.name = "Emulated",
                            .warpSize = lanes,
                            .sharedMemPerBlock = lds,
                            .multiProcessorCount = units,
                            .totalGlobalMem = memory,
                            .maxThreadsPerBlock = 1024,
                            .l2CacheSize = 1024};
  strncpy(card->gcnArchName, chip, sizeof card->gcnArchName - 1);
}
