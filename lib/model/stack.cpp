// docs/stacks.md has the same tables.

#include "poolshift/model/stack.hpp"

#include <fmt/core.h>

#include "poolshift/model/json.hpp"

POOLSHIFT_CODEC(poolshift::HostStack);

namespace poolshift {

std::string release_text(Release number) {
    return fmt::format("{}.{}.{}", number / 1'000'000, number / 1000 % 1000, number % 1000);
}

bool is_tested(StackPart part, Release number) {
    const auto series = number - number % 1000;
    switch (part) {
        case StackPart::libvirt:
            return series == release(9, 0) || series == release(11, 3) || series == release(12, 8);
        case StackPart::qemu:
            return series == release(7, 2) || series == release(10, 0) || series == release(11, 1);
        case StackPart::librbd:
            return series == release(1, 16) || series == release(1, 18) || series == release(1, 20);
        case StackPart::ceph: break;
    }
    return series == release(16, 2) || series == release(18, 2) || series == release(20, 2);
}

std::optional<Problem> block_copy_hazard(const HostStack& stack) {
    if (stack.libvirt < release(8, 0)) {
        return Problem{code::unsafe_release,
                       fmt::format("libvirt {} has no block copy with synchronous writes",
                                   release_text(stack.libvirt)),
                       "Upgrade it, or move the disk while its guest is off."};
    }
    const auto qemu = stack.qemu;
    if (qemu < release(7, 2) && !stack.patched_qemu) {
        return Problem{code::unsafe_release,
                       fmt::format("the block copy of QEMU {} never ends under a busy guest",
                                   release_text(qemu)),
                       "Upgrade it to 7.2 or later, or move the disk while its guest is off."};
    }
    // QEMU's commit 4a7b1bd18d2e mends this crash.
    const bool aborts = (release(10, 1) <= qemu && qemu < release(10, 1, 5)) ||
                        (release(10, 2) <= qemu && qemu < release(10, 2, 2));
    if (!aborts || stack.patched_qemu) return std::nullopt;
    return Problem{
        code::unsafe_release,
        fmt::format("QEMU {} can crash if the guest zeroes a few blocks during a block copy",
                    release_text(qemu)),
        fmt::format("Upgrade it to 10.1.5, 10.2.2 or later, and restart or migrate its guests. If "
                    "your distribution has mended it, set patched_qemu = \"{}\" under [agent].",
                    release_text(qemu))};
}

}  // namespace poolshift
