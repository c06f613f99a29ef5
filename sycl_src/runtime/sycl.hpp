// The parts of SYCL that kernels use. They compile in half the time of <sycl/sycl.hpp>, but their
// paths are not public.
#pragma once

#if __has_include(<sycl/detail/core.hpp>) && __has_include(<sycl/group_algorithm.hpp>) && \
    __has_include(<sycl/ext/oneapi/sub_group_mask.hpp>) && __has_include(<sycl/sub_group.hpp>)
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/sub_group_mask.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/sub_group.hpp>
#else
#include <sycl/sycl.hpp>
#endif
