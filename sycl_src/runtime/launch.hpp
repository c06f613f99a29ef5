// The one way to launch a kernel.
#pragma once
#include <algorithm>
#include <stdexcept>

#include "runtime/submit.hpp"
#include "runtime/sycl.hpp"
#include "runtime/teams.hpp"
#include "runtime/types.hpp"

namespace fbgemm_xpu {

inline constexpr uint32_t kGroupSize = WorkGroup::kMembers * kLanes;

constexpr uint32_t divide_up(uint32_t dividend, uint32_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

// A work-group holds its resources until its last sub-group ends. A kernel whose sub-groups take
// very different times asks for fewer in each.
template <class Kernel>
constexpr uint32_t sub_groups_of() {
  if constexpr (requires { Kernel::kSubGroups; }) return Kernel::kSubGroups;
  return WorkGroup::kMembers;
}

template <class Kernel>
typename Kernel::Scratch* scratch_of(sycl::nd_item<1> item) {
  using Scratch = typename Kernel::Scratch[sub_groups_of<Kernel>() * kLanes];
  return *sycl::ext::oneapi::group_local_memory_for_overwrite<Scratch>(item.get_group());
}

// SYCL finds kernels by name across the process. This name is unique to the build, so a rebuilt
// library never runs an older library's code.
namespace TORCH_EXTENSION_NAME {

template <class Kernel>
struct EachSubGroup {
  Kernel kernel;
  uint32_t count, per_group;

#ifndef __SYCL_DEVICE_ONLY__
  void operator()(sycl::nd_item<1>) const {}  // spares the host compiler every kernel's body
#else
  [[sycl::reqd_sub_group_size(kLanes)]] void operator()(sycl::nd_item<1> item) const {
    const sycl::sub_group lanes = item.get_sub_group();
    // The broadcast tells the compiler that branches on the index never diverge.
    const uint32_t index = sycl::group_broadcast(
        lanes, uint32_t(item.get_group(0)) * per_group + lanes.get_group_linear_id());
    const SubGroup group{lanes, index, lanes.get_local_linear_id()};
    if constexpr (requires { typename Kernel::Scratch; }) {
      const auto scratch = scratch_of<Kernel>(item);
      if (index < count) kernel(group, scratch + lanes.get_group_linear_id() * kLanes);
    } else {
      if (index < count) kernel(group);
    }
  }
#endif
};

template <class Kernel>
struct EachWorkGroup {
  Kernel kernel;

#ifndef __SYCL_DEVICE_ONLY__
  void operator()(sycl::nd_item<1>) const {}
#else
  [[sycl::reqd_sub_group_size(kLanes)]] void operator()(sycl::nd_item<1> item) const {
    const sycl::sub_group lanes = item.get_sub_group();
    auto slots = sycl::ext::oneapi::group_local_memory_for_overwrite<uint64_t[WorkGroup::kMembers]>(
        item.get_group());
    const WorkGroup group{{lanes, uint32_t(item.get_group(0)), lanes.get_local_linear_id()},
                          item.get_group(),
                          sycl::group_broadcast(lanes, lanes.get_group_linear_id()),
                          *slots};
    if constexpr (requires { typename Kernel::Scratch; })
      kernel(group, scratch_of<Kernel>(item));
    else if constexpr (requires { typename Kernel::Shared; })
      kernel(group, *sycl::ext::oneapi::group_local_memory_for_overwrite<typename Kernel::Shared>(
                        item.get_group()));
    else
      kernel(group);
  }
#endif
};

}  // namespace TORCH_EXTENSION_NAME

// Runs `kernel(SubGroup)` on `count` sub-groups. `Kernel` is a named struct, not a lambda. If it
// names a type `Scratch`, a second argument points to local memory with one of those for each lane.
template <class Kernel>
void launch(const Stream& stream, uint32_t count, const Kernel& kernel) {
  const uint32_t per_group =
      std::min(sub_groups_of<Kernel>(), stream.limits.max_group_size / kLanes);
  if (count == 0) return;
  submit(stream.queue, divide_up(count, per_group), per_group * kLanes,
         TORCH_EXTENSION_NAME::EachSubGroup<Kernel>{kernel, count, per_group});
}

// Runs `kernel(WorkGroup)` on `count` work-groups. A `Scratch` works as above, for each work-item.
// A type `Shared` gives a reference to one of those for the whole group instead.
template <class Kernel>
void launch_work_groups(const Stream& stream, uint32_t count, const Kernel& kernel) {
  if (count == 0) return;
  submit(stream.queue, count, kGroupSize, TORCH_EXTENSION_NAME::EachWorkGroup<Kernel>{kernel});
}

template <class Body>
struct EachIndex {
  Body body;
  uint32_t size;

  void operator()(SubGroup group) const {
    const uint32_t index = group.index * kLanes + group.lane;
    if (index < size) body(index);
  }
};

// Runs `body(index)` for each index below `size`.
template <class Body>
void for_each(const Stream& stream, uint32_t size, const Body& body) {
  launch(stream, divide_up(size, kLanes), EachIndex<Body>{body, size});
}

// Calls `body(T{})` with the one of `Types` that is as wide as `buffer`'s elements. A copy needs no
// more than that, and the user waits for every instantiation.
template <class... Types, class Body>
void with_element_size(const Buffer& buffer, Body body) {
  if (!((buffer.element_bytes == sizeof(Types) && (body(Types{}), true)) || ...))
    throw std::logic_error("fbgemm_xpu_jit: no kernel for this element size");
}

template <class Body>
void with_index_type(const Buffer& buffer, Body body) {
  with_element_size<uint32_t, uint64_t>(buffer, body);
}

}  // namespace fbgemm_xpu
