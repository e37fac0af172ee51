/* Kernels: supports, create, prepare and run, of which only the last is required. */
#ifndef TENON_ABI_KERNEL_H
#define TENON_ABI_KERNEL_H

#include "tenon/abi/node.h"

typedef struct tenon_preparation tenon_preparation;

/* A request that names no operand of the node fails the preparation once `prepare` has returned.
 * [the thread that called prepare] */
typedef struct tenon_preparation_api {
  uint64_t size;
  /* Asks for uninitialised memory on the kernel's device, aligned to 64 bytes, for each run. */
  void (*request_scratch)(tenon_preparation* preparation, uint64_t bytes);
  /* Lets the host give the output the memory of the input. It does so only if they have the same
   * byte size and nothing else reads the input; `run` must work either way. */
  void (*allow_in_place)(tenon_preparation* preparation, uint64_t output, uint64_t input);
  /* Says that `run` does not read the input's elements, say because `create` packed them. The host
   * then spends no copy, conversion or device memory on it, and passes it with no memory. */
  void (*skip_input)(tenon_preparation* preparation, uint64_t input);
  /* Names the implementation that was chosen for these sizes, in a few words, for plans and profiles.
   * Since 1.1: see that `size` covers it. [borrows `text` for the call] */
  void (*describe)(tenon_preparation* preparation, const char* text);
} tenon_preparation_api;

/* [host-owned; valid during `prepare`] */
struct tenon_preparation {
  uint64_t size;
  const tenon_preparation_api* api;
  /* With concrete sizes and every resolved fact. [lives until `release`] */
  const tenon_node* node;
  void* backend;   /* See tenon_kernel. */
  uint32_t device; /* The backend's own number for it; 0 on the host. */
};

typedef struct tenon_call tenon_call;

/* [the thread that called run] */
typedef struct tenon_call_api {
  uint64_t size;
  /* Gives shape and memory to an output that the operator's rule could not size, and updates
   * call->outputs[output]. The host checks the shape against what the rule did say. */
  tenon_status (*size_output)(const tenon_call* call, uint64_t output, int64_t rank, const int64_t* shape,
                              tenon_error* error);
  /* Host memory that this node keeps between the calls of one Context. It is aligned to 16 bytes,
   * starts as zeros, grows with zeros, and is dropped when the Context is reset. [valid until `run` returns] */
  tenon_status (*context_state)(const tenon_call* call, uint64_t bytes, void** memory, tenon_error* error);
  /* A key for a counter-based generator. It follows from the configured seed, the node, and how
   * many keys the node has drawn in this Context, and never from the number of threads. The
   * operator must be TENON_OP_RANDOM. */
  tenon_status (*random_key)(const tenon_call* call, uint64_t* key, tenon_error* error);
} tenon_call_api;

/* [host-owned; valid during `run`. Work that `run` queues may go on using the operands' memory] */
struct tenon_call {
  uint64_t size;
  const tenon_call_api* api;
  const tenon_node* node; /* The one that `prepare` saw. It gives the operand counts. */
  const tenon_tensor* const* inputs;
  const tenon_tensor* const* outputs;
  const tenon_tensor* scratch; /* Of bytes; NULL unless requested. */
  void* backend;
  void* state;    /* From `create`; the kernel's `user` if it has none. */
  void* prepared; /* From `prepare`. */
  void* stream;   /* The device's native stream, on which to queue work; NULL on the host. */
  uint32_t device;
};

enum {
  /* `run` reads constant inputs at any byte address, so that they can stay in the mapped file. */
  TENON_KERNEL_UNALIGNED_CONSTANTS = 1,
  /* `run` does something that a stream capture cannot record. */
  TENON_KERNEL_NO_CAPTURE = 2
};

/* The host copies this table and its text; `user` must outlive the runtime. `backend` is what the `start`
 * of the plugin's own backend made, and NULL in a plugin that has none. The plugin owns `state` until
 * `destroy` and `prepared` until `release`, neither of which follows a step that failed.
 *
 * The host never prepares or runs a kernel whose outputs are all empty, unless it sizes them, keeps
 * state or mutates an input. Inputs may be empty. */
typedef struct tenon_kernel {
  uint64_t size;
  const char* domain; /* NULL or "" for standard operators. */
  const char* op;
  /* The catalogue revision that the kernel was written for: it is never offered a node that needs
   * a later one. For a plugin's operator, the since-version of the one definition that it serves. */
  int64_t revision;
  /* The kind of device; NULL is "cpu", host memory. A kernel belongs to its plugin's backend. If the
   * plugin has none, the kernel joins every backend whose devices are of this kind. */
  const char* device_kind;
  uint64_t flags;       /* TENON_KERNEL_... */
  uint64_t host_inputs; /* Bit i: input i, of the first 64, arrives in host memory, whatever the device. */
  void* user;

  /* TENON_OK, or TENON_UNSUPPORTED with the reason. [optional] [any thread] */
  tenon_status (*supports)(void* user, void* backend, const tenon_node* node, tenon_error* error);
  /* Once per node: makes the state that all sizes share, such as packed weights.
   * [optional] [the node lives until `destroy`] [any thread] */
  tenon_status (*create)(void* user, void* backend, const tenon_node* node, void** state, tenon_error* error);
  /* Called after the last `release`. [optional] [any thread] */
  void (*destroy)(void* state);
  /* Once per set of sizes, so it should be cheap. TENON_UNSUPPORTED hands these sizes to the node's
   * body or to the next backend. [optional] [one at a time per state, but alongside its runs] */
  tenon_status (*prepare)(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error);
  /* Called once no run uses it. [optional] [any thread] */
  void (*release)(void* prepared);
  /* Computes the outputs, or queues that on call->stream. [any thread, with the same state] */
  tenon_status (*run)(const tenon_call* call, tenon_error* error);
} tenon_kernel;

#endif
