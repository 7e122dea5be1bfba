/* A stand-in for libnvidia-ml, with the signatures and error codes of NVIDIA's NVML reference.
 *
 * Card 0 is granted to another job, card 1 is whole, and card 2 is split by MIG with one slice.
 * The file named by FAKE_GPU_PROCESSES has a line "DEVICE PID BYTES" for each process.
 * A client of the Multi-Process Service has its card's number negated.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { WHOLE = 1, SPLIT = 2, SLICE = 3 };

typedef struct { unsigned pid; unsigned long long bytes; unsigned gpu_instance, compute_instance; } Process;
typedef struct { unsigned gpu, memory; } Utilization;

int nvmlInitWithFlags(unsigned flags) { return getenv("FAKE_GPU_BROKEN") ? 9 : SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *device) {
    *device = index;
    return index ? SUCCESS : NO_PERMISSION;
}

int nvmlDeviceGetMaxMigDeviceCount(intptr_t device, unsigned *count) {
    *count = device == SPLIT ? 7 : 0;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t device, unsigned index, intptr_t *slice) {
    *slice = SLICE;
    return index == 1 ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(intptr_t device, Utilization *rates) {
    rates->gpu = 80;
    return device == WHOLE ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t device, unsigned *count, Process *processes) {
    if (device == SPLIT) return NO_PERMISSION;
    unsigned room = *count;
    *count = 0;
    FILE *list = fopen(getenv("FAKE_GPU_PROCESSES"), "r");
    if (!list) return SUCCESS;
    Process process = {0};
    for (int on; fscanf(list, "%d %u %llu", &on, &process.pid, &process.bytes) == 3;)
        if (on == device && (*count)++ < room) processes[*count - 1] = process;
    fclose(list);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(intptr_t device, unsigned *count, Process *processes) {
    return nvmlDeviceGetComputeRunningProcesses_v3(-device, count, processes);
}
