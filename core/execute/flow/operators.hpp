// The operators that the core runs on whole values.
#pragma once

#include "core/execute/core_call.hpp"

namespace tenon::flow {

void run_if(CoreCall& call);
void run_loop(CoreCall& call);
void run_scan(CoreCall& call);
void run_sequence_map(CoreCall& call);

void run_sequence_construct(CoreCall& call);
void run_sequence_at(CoreCall& call);
void run_sequence_insert(CoreCall& call);
void run_sequence_erase(CoreCall& call);
void run_sequence_length(CoreCall& call);
void run_split_to_sequence(CoreCall& call);
void run_concat_from_sequence(CoreCall& call);

void run_zip_map(CoreCall& call);
void run_dict_vectorizer(CoreCall& call);
void run_cast_map(CoreCall& call);

/// Has the operator's rule check the actual tensors and sequences, so that a fault reads as it does at load.
void validate(const CoreCall& call);
/// The node's own input at a position, or null if it is omitted or absent.
const Value* find_input(const CoreCall& call, std::size_t position);
/// The one element of an int32, int64 or bool tensor. Throws if it has another count.
std::int64_t single_number(const Value& value, std::string_view what);

}  // namespace tenon::flow
