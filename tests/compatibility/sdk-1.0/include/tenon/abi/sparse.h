/* Host extension by which a plugin supplies sparse kernels. A sparse array is a few dense tensors, its components, so
 * a sparse kernel is an ordinary kernel of an operator on components, and a form says which call it serves. */
#ifndef TENON_ABI_SPARSE_H
#define TENON_ABI_SPARSE_H

#include "tenon/abi/plugin.h"

#define TENON_SPARSE_EXTENSION "tenon.sparse"
#define TENON_SPARSE_VERSION 1

typedef int32_t tenon_storage;
enum {
  TENON_STORAGE_DENSE = 0,     /* `values` is the array itself. */
  TENON_STORAGE_CSR = 1,       /* values [n]; indices [n], the columns, rising within a row; offsets [rows + 1]. */
  TENON_STORAGE_ROW_SPARSE = 2 /* values [n, ...]; indices [n], the rows, rising. */
};

/* Indices and offsets are int64. What the storage lacks is NULL. */
typedef struct tenon_components {
  uint64_t size;
  tenon_storage storage;
  const tenon_tensor* values;
  const tenon_tensor* indices;
  const tenon_tensor* offsets;
} tenon_components;

/* A call of which some input is sparse. [valid during `lower`] [the thread that called lower] */
typedef struct tenon_sparse_call {
  uint64_t size;
  /* Typed as if all were dense, with every size known. New nodes may read only its dense inputs. */
  const tenon_node* node;
  /* One for each input of the node, NULL where it is omitted. The number n of stored values is unknown. */
  const tenon_components* const* inputs;
  /* There is nothing to `replace`. */
  tenon_builder* builder;
  /* Gives the components of an output, and so its storage. The host copies the table. */
  tenon_status (*set_output)(struct tenon_sparse_call* call, uint64_t output, const tenon_components* components,
                             tenon_error* error);
} tenon_sparse_call;

/* The host copies this table and its text; `user` must outlive the runtime. */
typedef struct tenon_sparse_form {
  uint64_t size;
  /* Any operator, standard or of any plugin, as for a kernel. */
  const char* domain;
  const char* op;
  int64_t revision;
  void* user;
  /* Adds nodes and sets every output, or declines with TENON_UNSUPPORTED. A pure function of attributes, types and
   * storage, whose result the host keeps. The form is passed over on a device that lacks one of its kernels, so a
   * node that writes to an input must come last. [any thread] */
  tenon_status (*lower)(void* user, tenon_sparse_call* call, tenon_error* error);
} tenon_sparse_form;

typedef struct tenon_sparse_api {
  uint64_t size;
  /* Forms are tried in the order of registration, before the built-in ones. A refused table spoils the whole plugin.
   * [the thread that called init] */
  tenon_status (*add_form)(tenon_registry* registry, const tenon_sparse_form* form, tenon_error* error);
} tenon_sparse_api;

#endif
