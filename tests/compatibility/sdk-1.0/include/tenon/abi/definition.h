/* Operator definitions: schema, properties, validator, shape rule and decomposition. */
#ifndef TENON_ABI_DEFINITION_H
#define TENON_ABI_DEFINITION_H

#include "tenon/abi/node.h"

typedef int32_t tenon_dim_op;
enum {
  TENON_DIM_ADD = 0,
  TENON_DIM_SUBTRACT = 1,
  TENON_DIM_MULTIPLY = 2,
  TENON_DIM_FLOOR_DIVIDE = 3,
  TENON_DIM_MODULO = 4,
  TENON_DIM_MIN = 5,
  TENON_DIM_MAX = 6,
  TENON_DIM_BROADCAST = 7 /* Also requires that the sizes broadcast. */
};

typedef int32_t tenon_relation;
enum { TENON_EQUAL = 0, TENON_AT_MOST = 1, TENON_AT_LEAST = 2 };

typedef struct tenon_rule tenon_rule;

/* Errors are sticky: after a fault (overflow, a broken requirement, a NULL size) these return NULL
 * or do nothing, and the host reports the first fault when the rule returns. So a rule needs no
 * checks of its own. Sizes live until the rule returns. [the thread that called the rule] */
typedef struct tenon_rule_api {
  uint64_t size;
  /* A size that is a known number. */
  const tenon_dim* (*number)(tenon_rule* rule, int64_t value);
  /* One size of an input. A negative axis counts from the end. */
  const tenon_dim* (*input_dim)(tenon_rule* rule, uint64_t input, int64_t axis);
  /* One element, possibly symbolic, of an integer input that the signature marks with `!`. */
  const tenon_dim* (*input_element)(tenon_rule* rule, uint64_t input, uint64_t index);
  /* Division rounds down and the remainder has the divisor's sign, as in Python. */
  const tenon_dim* (*apply)(tenon_rule* rule, tenon_dim_op op, const tenon_dim* left, const tenon_dim* right);
  /* A size that only the kernel can tell, in a TENON_OP_DATA_DEPENDENT operator. The bound may be NULL. */
  const tenon_dim* (*unknown)(tenon_rule* rule, const tenon_dim* upper_bound);
  /* What cannot be proved now is checked once sizes are known. `what` names the sizes in the message. */
  void (*require)(tenon_rule* rule, const char* what, const tenon_dim* left, tenon_relation relation,
                  const tenon_dim* right);
  /* Copies the list. Setting an optional output that the node lacks does nothing. */
  void (*set_shape)(tenon_rule* rule, uint64_t output, int64_t rank, const tenon_dim* const* dims);
  /* Needed only where the signature does not settle the output's element type. */
  void (*set_dtype)(tenon_rule* rule, uint64_t output, tenon_dtype dtype);
} tenon_rule_api;

/* [host-owned; valid during `infer`] */
struct tenon_rule {
  uint64_t size;
  const tenon_rule_api* api;
  const tenon_node* node;
};

typedef struct tenon_builder tenon_builder;

/* Makes the nodes that stand in for a node or a region. Each is validated and inferred as it is
 * added. Tensors live until the callback returns. [the thread that was given the builder] */
typedef struct tenon_builder_api {
  uint64_t size;
  /* Copies the elements. */
  tenon_status (*constant)(tenon_builder* builder, tenon_dtype dtype, int64_t rank, const int64_t* shape,
                           const void* data, const tenon_tensor** result, tenon_error* error);
  /* Adds a node and fills `outputs`. Omitted inputs are NULL, and attributes are copied. A standard operator
   * is as ONNX's opset 27 has it, on later hosts too. A plugin's is at its highest since-version. */
  tenon_status (*node)(tenon_builder* builder, const char* domain, const char* op, uint64_t input_count,
                       const tenon_tensor* const* inputs, uint64_t attribute_count,
                       const tenon_attribute* const* attributes, uint64_t output_count, const tenon_tensor** outputs,
                       tenon_error* error);
  /* Names the value that takes the place of one of the old outputs. */
  tenon_status (*replace)(tenon_builder* builder, const tenon_tensor* old_output, const tenon_tensor* value,
                          tenon_error* error);
} tenon_builder_api;

/* [host-owned; valid during the callback that is given it] */
struct tenon_builder {
  uint64_t size;
  const tenon_builder_api* api;
};

enum {
  TENON_OP_DATA_DEPENDENT = 1, /* The kernel sizes the outputs. Implied with no rule and no decomposition. */
  TENON_OP_STATEFUL = 2,       /* Uses context_state: never folded, merged or dropped. */
  TENON_OP_RANDOM = 4          /* Uses random_key: never folded or merged. */
};

/* The host copies this table and everything that it points to, but `user`, which must outlive the runtime. */
typedef struct tenon_definition {
  uint64_t size;
  /* NULL or "" is ONNX's default domain, to which a plugin may add names. No plugin can define a
   * standard operator, at any version. */
  const char* domain;
  const char* name;
  int64_t since_version;
  const char* description; /* [optional] */
  /* The operands, as in "x: T, bias?: T, rest...: T, axes!: int64 -> y: T where T: float32|float16".
   * A type is an element type, a class (float, int, signed, unsigned, number, any), several of those
   * joined by |, or a variable that all its operands share. After a name, ? is optional, ... is one
   * or more, ! lets the rule read the input's values, and & lets the kernel write to the input.
   * A class never gains a type. */
  const char* signature;
  /* The attributes that a node may have. One with a value has that default. One with a `count` of 0
   * has none, and is required unless its name ends with ?. */
  uint64_t attribute_count;
  const tenon_attribute* const* attributes;
  uint64_t flags; /* TENON_OP_... */
  void* user;

  /* Checks what the schema cannot say. Ranks and sizes may be unknown, and it may not be called again
   * once they are known, so conditions on them belong in the rule. [optional] [any thread] */
  tenon_status (*validate)(void* user, const tenon_node* node, tenon_error* error);
  /* A pure function from attributes and input types to output types. It is called once every input's
   * rank and every `!` input's value is known, at load if possible. [optional] [any thread] */
  tenon_status (*infer)(void* user, tenon_rule* rule, tenon_error* error);
  /* Writes the node as other operators, and replaces each of its outputs. If it needs a rank that is
   * still unknown, it returns TENON_UNSUPPORTED. [optional] [any thread] */
  tenon_status (*decompose)(void* user, const tenon_node* node, tenon_builder* builder, tenon_error* error);
} tenon_definition;

#endif
