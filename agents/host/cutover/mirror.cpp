// QEMU copies the whole disk, for one that takes no overlay.

#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/cutover.hpp"
#include "agents/host/cutover/method.hpp"

namespace poolshift::agent {
namespace {

class Mirror : public DiskMethod {
public:
    void mirror(CutoverDisk& disk) const override {
        bring_in_sync(disk, CopyDepth::whole);
        // Before the comparison: QEMU would not mirror what another client wrote after it.
        disk.fence_source();
        disk.recheck_source();
        check_copy(disk, CopyDepth::whole, "mirrored");
    }

    void prepare_pivot(CutoverDisk& disk) const override { publish_checked(disk); }
};

}  // namespace

const DiskMethod& mirror_method() {
    static const Mirror method;
    return method;
}

}  // namespace poolshift::agent
