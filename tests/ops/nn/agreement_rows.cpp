// Models on which symbolic and real inference must agree.
#include "tests/shape_inference/agreement.hpp"

namespace tenon::testing {

std::vector<AgreementRow> nn_rows() { return {}; }

}  // namespace tenon::testing
