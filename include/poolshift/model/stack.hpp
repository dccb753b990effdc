// This header has what poolshift knows about the releases of libvirt, QEMU and Ceph.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "poolshift/support/error.hpp"

namespace poolshift {

/// A release is numbered in libvirt's form: 9002001 is 9.2.1.
using Release = std::uint64_t;

constexpr Release release(Release major, Release minor, Release patch = 0) {
    return (major * 1000 + minor) * 1000 + patch;
}
std::string release_text(Release number);

/// What is installed on a host. A guest keeps the QEMU and the librbd that it was started with.
struct HostStack {
    Release libvirt = 0;
    Release qemu = 0;
    /// This is the version of librbd's interface, whose minor number is Ceph's major number.
    Release librbd = 0;
    /// The operator says that this QEMU has the fixes that its number lacks.
    bool patched_qemu = false;
};
POOLSHIFT_FIELDS(HostStack, libvirt, qemu, librbd, patched_qemu)

enum class StackPart { libvirt, qemu, librbd, ceph };

/// Returns whether poolshift was tested on this release, or one with another last number.
bool is_tested(StackPart part, Release number);

/// Returns why this host must not run a block copy with synchronous writes, if it must not.
std::optional<Problem> block_copy_hazard(const HostStack& stack);

}  // namespace poolshift
