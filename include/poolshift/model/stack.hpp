// The releases of libvirt, QEMU and Ceph that poolshift meets, and what is known of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "poolshift/support/error.hpp"

namespace poolshift {

/// As libvirt counts: 9002001 is 9.2.1.
using Release = std::uint64_t;

constexpr Release release(Release major, Release minor, Release patch = 0) {
    return (major * 1000 + minor) * 1000 + patch;
}
std::string release_text(Release number);

/// What is installed on a host. A guest keeps the QEMU and the librbd that it was started with.
struct HostStack {
    Release libvirt = 0;
    Release qemu = 0;
    /// Of its interface, whose minor number is Ceph's major one.
    Release librbd = 0;
    /// The operator says that this QEMU has the fixes that its number lacks.
    bool patched_qemu = false;
};
POOLSHIFT_FIELDS(HostStack, libvirt, qemu, librbd, patched_qemu)

enum class StackPart { libvirt, qemu, librbd, ceph };

/// Whether poolshift's tests have run on it, or on one that differs only in its last number.
bool is_tested(StackPart part, Release number);

/// Why this host must not run a block copy with synchronous writes, if it must not.
std::optional<Problem> block_copy_hazard(const HostStack& stack);

}  // namespace poolshift
