#pragma once

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

/// What one way of moving a disk does in each phase of the cutover. Any of the calls may be
/// repeated after a failure or a crash. After `converge`, the disk has a block copy that is ready,
/// onto a destination that is proved.
class DiskMethod {
public:
    virtual ~DiskMethod() = default;

    /// Whether the agent answers for the images' data and names.
    virtual bool has_claim() const { return true; }

    virtual void mirror(CutoverDisk& /*disk*/) const {}
    /// Makes the disk ready for its overlay, if it takes one.
    virtual std::optional<NewOverlay> prepare_overlay(CutoverDisk& /*disk*/) const { return {}; }
    virtual void after_overlay(CutoverDisk& /*disk*/) const {}
    virtual void copy_rest(CutoverDisk& /*disk*/) const {}
    virtual void converge(CutoverDisk& /*disk*/) const {}
    /// The last look before the guest is suspended for the pivot.
    virtual void prepare_pivot(CutoverDisk& disk) const = 0;
};

const DiskMethod& precopy_method();
const DiskMethod& mirror_method();
const DiskMethod& shared_method();

inline const DiskMethod& method_of(const CutoverRequest& request) {
    if (request.terms.shared) return shared_method();
    return request.method == Method::precopy ? precopy_method() : mirror_method();
}

}  // namespace poolshift::agent
