// The parts of SYCL that kernels use. They compile faster than <sycl/sycl.hpp>, but their
// paths are not public.
#pragma once

#if __has_include( \
    <sycl/atomic_ref.hpp>) && __has_include(<sycl/builtins.hpp>) && __has_include(<sycl/detail/core.hpp>) && \
    __has_include(<sycl/ext/oneapi/group_local_memory.hpp>) && \
    __has_include(<sycl/ext/oneapi/sub_group_mask.hpp>) && __has_include(<sycl/group_algorithm.hpp>) && \
    __has_include(<sycl/group_barrier.hpp>) && __has_include(<sycl/sub_group.hpp>)
#include <sycl/atomic_ref.hpp>
#include <sycl/builtins.hpp>
#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/group_local_memory.hpp>
#include <sycl/ext/oneapi/sub_group_mask.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/group_barrier.hpp>
#include <sycl/sub_group.hpp>
#else
#include <sycl/sycl.hpp>
#endif
