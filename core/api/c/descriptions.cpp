// A program's inputs, outputs and metadata.
#include "core/api/c/handles.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

const SizeInfo* size_at(const tenon_app_info* info, std::size_t axis) {
  return info != nullptr && info->info->shape && axis < info->info->shape->size() ? &(*info->info->shape)[axis]
                                                                                  : nullptr;
}

/// `text` may be null.
const char* text_with_length(const std::string* text, std::size_t* length) {
  if (length != nullptr) {
    *length = text != nullptr ? text->size() : 0;
  }
  return text != nullptr ? text->c_str() : nullptr;
}

const std::string* field_of(const Metadata& metadata, std::int32_t field) {
  switch (field) {
    case TENON_APP_PRODUCER_NAME: return &metadata.producer_name;
    case TENON_APP_PRODUCER_VERSION: return &metadata.producer_version;
    case TENON_APP_DOMAIN: return &metadata.domain;
    case TENON_APP_DOC_STRING: return &metadata.doc_string;
    case TENON_APP_GRAPH_NAME: return &metadata.graph_name;
    case TENON_APP_GRAPH_DOC_STRING: return &metadata.graph_doc_string;
    default: return nullptr;
  }
}

}  // namespace

tenon_app_program::tenon_app_program(Program loaded) : program(std::move(loaded)) {
  for (const ValueInfo& input : program.inputs()) {
    inputs.push_back({&input});
  }
  for (const ValueInfo& output : program.outputs()) {
    outputs.push_back({&output});
  }
  for (const auto& property : program.metadata().properties) {
    properties.push_back(&property);
  }
}

size_t tenon_app_program_input_count(const tenon_app_program* program) {
  return program != nullptr ? program->inputs.size() : 0;
}

size_t tenon_app_program_output_count(const tenon_app_program* program) {
  return program != nullptr ? program->outputs.size() : 0;
}

const tenon_app_info* tenon_app_program_input(const tenon_app_program* program, size_t index) {
  return index < tenon_app_program_input_count(program) ? &program->inputs[index] : nullptr;
}

const tenon_app_info* tenon_app_program_output(const tenon_app_program* program, size_t index) {
  return index < tenon_app_program_output_count(program) ? &program->outputs[index] : nullptr;
}

const char* tenon_app_info_name(const tenon_app_info* info) {
  return info != nullptr ? info->info->name.c_str() : nullptr;
}

int32_t tenon_app_info_kind(const tenon_app_info* info) {
  if (info == nullptr) {
    return TENON_APP_NOTHING;
  }
  if (info->info->key_dtype != DType::none) {
    return info->info->is_sequence ? TENON_APP_MAP_SEQUENCE : TENON_APP_MAP;
  }
  return info->info->is_sequence ? TENON_APP_SEQUENCE : TENON_APP_TENSOR;
}

int32_t tenon_app_info_dtype(const tenon_app_info* info) {
  return info != nullptr ? static_cast<std::int32_t>(info->info->dtype) : 0;
}

int32_t tenon_app_info_key_dtype(const tenon_app_info* info) {
  return info != nullptr ? static_cast<std::int32_t>(info->info->key_dtype) : 0;
}

int32_t tenon_app_info_is_optional(const tenon_app_info* info) { return info != nullptr && info->info->is_optional; }

int32_t tenon_app_info_has_default(const tenon_app_info* info) { return info != nullptr && info->info->has_default; }

int64_t tenon_app_info_rank(const tenon_app_info* info) {
  return info != nullptr && info->info->shape ? std::ssize(*info->info->shape) : -1;
}

int64_t tenon_app_info_size(const tenon_app_info* info, size_t axis) {
  const SizeInfo* size = size_at(info, axis);
  return size != nullptr ? size->number.value_or(-1) : -1;
}

const char* tenon_app_info_size_expression(const tenon_app_info* info, size_t axis) {
  const SizeInfo* size = size_at(info, axis);
  return size != nullptr ? size->expression.c_str() : nullptr;
}

const char* tenon_app_program_metadata(const tenon_app_program* program, int32_t field, size_t* length) {
  return text_with_length(program != nullptr ? field_of(program->program.metadata(), field) : nullptr, length);
}

int64_t tenon_app_program_model_version(const tenon_app_program* program) {
  return program != nullptr ? program->program.metadata().model_version : 0;
}

size_t tenon_app_program_property_count(const tenon_app_program* program) {
  return program != nullptr ? program->properties.size() : 0;
}

const char* tenon_app_program_property_key(const tenon_app_program* program, size_t index, size_t* length) {
  const bool exists = index < tenon_app_program_property_count(program);
  return text_with_length(exists ? &program->properties[index]->first : nullptr, length);
}

const char* tenon_app_program_property_value(const tenon_app_program* program, size_t index, size_t* length) {
  const bool exists = index < tenon_app_program_property_count(program);
  return text_with_length(exists ? &program->properties[index]->second : nullptr, length);
}

tenon_app_error* tenon_app_program_default_value(const tenon_app_program* program, const char* input,
                                                 tenon_app_value** made) {
  return making(made, [&] { return required(program, "program")->program.default_value(required(input, "input")); });
}
