/* The part of OpenVINO's C API that the sample calls, so that it builds against the runtime libraries alone. With
 * OpenVINO's development files, <openvino/c/openvino.h> declares the same. */
#ifndef OPENVINO_C_H
#define OPENVINO_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int ov_status_e; /* 0 is success. */
typedef int ov_element_type_e;
typedef struct ov_core ov_core_t;
typedef struct ov_compiled_model ov_compiled_model_t;
typedef struct ov_infer_request ov_infer_request_t;
typedef struct ov_output_const_port ov_output_const_port_t;
typedef struct ov_tensor ov_tensor_t;
typedef struct {
  int64_t rank;
  int64_t* dims;
} ov_shape_t;

const char* ov_get_last_err_msg(void);
void ov_free(const char* text);

ov_status_e ov_core_create(ov_core_t** core);
void ov_core_free(ov_core_t* core);
ov_status_e ov_core_set_property(const ov_core_t* core, const char* device, ...);
ov_status_e ov_core_compile_model_from_file(const ov_core_t* core, const char* file, const char* device,
                                            size_t argument_count, ov_compiled_model_t** model, ...);
ov_status_e ov_core_import_model(const ov_core_t* core, const char* blob, size_t bytes, const char* device,
                                 ov_compiled_model_t** model);

void ov_compiled_model_free(ov_compiled_model_t* model);
ov_status_e ov_compiled_model_export_model(const ov_compiled_model_t* model, const char* file);
ov_status_e ov_compiled_model_input_by_index(const ov_compiled_model_t* model, size_t index,
                                             ov_output_const_port_t** port);
ov_status_e ov_compiled_model_output_by_index(const ov_compiled_model_t* model, size_t index,
                                              ov_output_const_port_t** port);
ov_status_e ov_compiled_model_create_infer_request(const ov_compiled_model_t* model, ov_infer_request_t** request);

void ov_output_const_port_free(ov_output_const_port_t* port);
ov_status_e ov_port_get_element_type(const ov_output_const_port_t* port, ov_element_type_e* type);

ov_status_e ov_tensor_create_from_host_ptr(ov_element_type_e type, ov_shape_t shape, void* data, ov_tensor_t** tensor);
void ov_tensor_free(ov_tensor_t* tensor);

void ov_infer_request_free(ov_infer_request_t* request);
ov_status_e ov_infer_request_set_tensor_by_const_port(ov_infer_request_t* request, const ov_output_const_port_t* port,
                                                      const ov_tensor_t* tensor);
ov_status_e ov_infer_request_infer(ov_infer_request_t* request);

#ifdef __cplusplus
}
#endif

#endif
