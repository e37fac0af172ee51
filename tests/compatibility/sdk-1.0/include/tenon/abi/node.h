/* How a plugin sees a node and its tensors. The host owns all of it, and plugins only read. */
#ifndef TENON_ABI_NODE_H
#define TENON_ABI_NODE_H

#include "tenon/abi/base.h"
#include "tenon/abi/host.h"

/* Stands for a rank or a size that is not a known number yet. */
#define TENON_UNKNOWN (-1)

enum {
  TENON_TENSOR_CONSTANT = 1, /* Its elements are the same on every call: see `constant` below. */
  TENON_TENSOR_RESULT = 2    /* It is read from outside the graph, so it ends up dense. */
};

typedef struct tenon_buffer tenon_buffer; /* Device memory; see devices.h. */
typedef struct tenon_layout tenon_layout; /* A private layout; see layouts.h. */

/* [host-owned; lives as long as the node, builder or call that shows it] */
typedef struct tenon_tensor {
  uint64_t size;
  tenon_dtype dtype;
  uint32_t flags;       /* TENON_TENSOR_... */
  int64_t rank;         /* Or TENON_UNKNOWN. */
  const int64_t* shape; /* Each is a number, or TENON_UNKNOWN. */
  /* The slots below are set in a tenon_call only. */
  void* data;                 /* Host memory, aligned to the element. Inputs must not be written. */
  tenon_buffer* buffer;       /* Device memory, in which case `data` is NULL. */
  uint64_t offset;            /* Bytes from the start of `buffer`. */
  const tenon_layout* layout; /* NULL is dense and row-major. */
} tenon_tensor;

/* The numbers are ONNX's. */
typedef int32_t tenon_attribute_kind;
enum {
  TENON_ATTRIBUTE_NONE = 0,
  TENON_ATTRIBUTE_FLOAT = 1,
  TENON_ATTRIBUTE_INT = 2,
  TENON_ATTRIBUTE_STRING = 3,
  TENON_ATTRIBUTE_TENSOR = 4,
  TENON_ATTRIBUTE_GRAPH = 5,
  TENON_ATTRIBUTE_FLOATS = 6,
  TENON_ATTRIBUTE_INTS = 7,
  TENON_ATTRIBUTE_STRINGS = 8,
  TENON_ATTRIBUTE_TENSORS = 9,
  TENON_ATTRIBUTE_GRAPHS = 10,
  TENON_ATTRIBUTE_SPARSE_TENSOR = 11,
  TENON_ATTRIBUTE_SPARSE_TENSORS = 12,
  TENON_ATTRIBUTE_TYPE = 13,
  TENON_ATTRIBUTE_TYPES = 14
};

/* A single value reads as a list of one. Only the array that suits the kind is set. A sparse tensor
 * reads as a dense one; a graph or a type reads as a string that holds its ONNX encoding. */
typedef struct tenon_attribute {
  uint64_t size;
  const char* name;
  tenon_attribute_kind kind;
  uint64_t count;
  const int64_t* ints;
  const float* floats;
  const tenon_string* strings;
  const tenon_tensor* const* tensors; /* Their `data` is set. */
} tenon_attribute;

/* A size that may be symbolic. [host-owned; lives as long as the node or rule that gave it] */
typedef struct tenon_dim tenon_dim;

typedef struct tenon_node tenon_node;

/* What these return lives as long as the node. [any thread] */
typedef struct tenon_node_api {
  uint64_t size;
  /* An attribute, with its default filled in, or a resolved fact of the operator's catalogue form.
   * NULL if there is none, or if it depends on sizes that are not known yet. */
  const tenon_attribute* (*attribute)(const tenon_node* node, const char* name);
  /* The attributes and known facts in turn, then NULL. */
  const tenon_attribute* (*attribute_at)(const tenon_node* node, uint64_t index);
  /* The elements of a constant, aligned; TENON_UNSUPPORTED if the tensor is not one. The host may have
   * to copy a weight that its file stores unaligned. [they live as long as the node or the kernel's state] */
  tenon_status (*constant)(const tenon_node* node, const tenon_tensor* tensor, const void** elements,
                           tenon_error* error);
  /* The same elements with no copy, at any byte address; NULL if the tensor is no constant. */
  const void* (*constant_unaligned)(const tenon_node* node, const tenon_tensor* tensor);
  /* Says that these bytes of a constant were packed, so the host may page them out. They stay readable. */
  void (*evict)(const tenon_node* node, const tenon_tensor* tensor, uint64_t offset, uint64_t bytes);
  /* One size of a tensor, by an axis from 0 up; NULL if the rank is unknown or has no such axis. */
  const tenon_dim* (*dim)(const tenon_node* node, const tenon_tensor* tensor, int64_t axis);
  /* 1 if the sizes are equal on every call; 0 if they differ or the host cannot tell. */
  int32_t (*same_dim)(const tenon_dim* left, const tenon_dim* right);
  /* What is proved about a size. The ends are equal for a known number. */
  void (*dim_bounds)(const tenon_dim* dim, int64_t* lowest, int64_t* highest);
} tenon_node_api;

/* A validated node in its catalogue form. Before `prepare` its sizes may be TENON_UNKNOWN.
 * [host-owned; valid during the call that shows it, unless that slot says otherwise] */
struct tenon_node {
  uint64_t size;
  const tenon_node_api* api;
  const tenon_host* host;
  const char* name;
  const char* domain; /* "" for standard ONNX operators. */
  const char* op;
  int64_t revision; /* Of the catalogue form; for a plugin's operator, its since-version. */
  /* Omitted operands are NULL. Within one graph or fused node, equal pointers are the same value. */
  uint64_t input_count;
  const tenon_tensor* const* inputs;
  uint64_t output_count;
  const tenon_tensor* const* outputs;
  /* The members of a fused node, in the order in which its pass listed them. */
  uint64_t member_count;
  const tenon_node* const* members;
};

#endif
