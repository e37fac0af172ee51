/* Host extension for state that a Context carries from call to call and that a kernel appends to, such as a KV cache.
 * The host keeps it in memory with spare capacity, and gives the output the memory of the input, on any device.
 *
 * A tensor's capacity is the shape of the dense array whose first corner it fills, so its strides are those of that
 * array. It is the tensor's own shape, except that one size may be larger. The spare elements hold anything, and must
 * not be written. A kernel that makes none of these requests sees dense tensors only, which may cost a copy.
 * Naming a private layout for an operand of these requests, or an axis that it lacks, fails the preparation. */
#ifndef TENON_ABI_APPEND_H
#define TENON_ABI_APPEND_H

#include "tenon/abi/kernel.h"

#define TENON_APPEND_EXTENSION "tenon.append"
#define TENON_APPEND_VERSION 1

/* Each array has one number for each axis of the operand. */
typedef struct tenon_append_api {
  uint64_t size;
  /* Says that `run` can read the input with spare capacity, and gives the capacity that it has in each run.
   * [the thread that called prepare] */
  void (*accept_capacity)(tenon_preparation* preparation, uint64_t input, int64_t* capacity);
  /* Says that the output is the input, with any new elements after its end along `axis`, and gives the output's
   * capacity in each run. The input must have been accepted first. The host may then give both the same memory, with
   * the same capacity, if nothing else reads the input; `run` must work either way, and skips the copy if their
   * addresses are equal. It never does so if they differ in type or in another size. [the thread that called prepare]
   */
  void (*extend)(tenon_preparation* preparation, uint64_t output, uint64_t input, int64_t axis, int64_t* capacity);
  /* Must come before `run` changes, or queues a change to, an element that such an output takes from its input, as
   * TensorScatter does. The host saves this box of elements on the call's stream, and puts it back if the call of the
   * model fails. It ignores what lies outside the input, and does nothing unless the two share memory.
   * [the thread that called run] */
  tenon_status (*preserve)(const tenon_call* call, uint64_t output, const int64_t* starts, const int64_t* sizes,
                           tenon_error* error);
  /* In place of `preserve`, for a kernel on a device that learns only there what it overwrites. Lends uninitialised
   * memory on that device for `count` records, and gives NULL unless the output shares its input's memory. A record is
   * two uint64_t and then `run_bytes`, padded to a multiple of 8. Before the kernel changes such a run, it fills a
   * record with the stamp, the run's offset in bytes in the output, and its contents. If the call of the model fails,
   * the host puts back the runs of the records that bear the stamp.
   * [the thread that called run] [the records live until the call of the model ends] */
  tenon_status (*journal)(const tenon_call* call, uint64_t output, uint64_t count, uint64_t run_bytes,
                          tenon_buffer** records, uint64_t* stamp, tenon_error* error);
} tenon_append_api;

#endif
