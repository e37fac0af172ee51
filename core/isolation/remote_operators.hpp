// The operators that an isolated backend defines. The app holds their schemas, and their code runs in the worker.
#pragma once

#include "core/isolation/worker.hpp"

namespace tenon {

/// The worker must outlive the definition's use.
Definition remote_definition(const protocol::Schema& schema, Worker& worker);

}  // namespace tenon
