// The family that selects, permutes and slices the segments of jagged tensors. Its operators share
// one unit, because each unit pays for torch's headers.
#include "jagged_select/permute_operators.hpp"
#include "jagged_select/select_operators.hpp"
#include "jagged_select/slice_operators.hpp"
