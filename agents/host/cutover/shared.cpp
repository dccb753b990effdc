// One guest's part in the move of a read-only image that several have open.
//
// libvirt can switch a read-only disk only by a whole block copy, and that begins by zeroing its
// target. So no guest may pivot until the copies of all are ready, and the coordinator says when.

#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/cutover.hpp"
#include "agents/host/cutover/method.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis poll{50};

class Shared : public DiskMethod {
public:
    bool has_claim() const override { return false; }

    void mirror(CutoverDisk& disk) const override {
        auto& cutover = disk.cutover;
        const auto& request = disk.request;
        const auto live = disk.live_in(cutover.guest().domain());
        require(live.read_only, "the disk became writable");
        if (!live.job) {
            // A second copy, or a late one, could zero the image under guests that have switched.
            require(!disk.job_started && !disk.libvirt_in_doubt &&
                        cutover.storage().find(request.relocation.from) == request.source,
                    "the block copy failed or was aborted");
            disk.recheck_destination(0);
            start_copy(disk, CopyDepth::whole);
        }
        await_ready(disk, CopyDepth::whole);

        disk.record.status.awaiting = true;
        for (; !cutover.latest_request(disk.index).terms.proceed;
             cutover.host().clock.sleep(poll)) {
            cutover.report();
            cutover.check_going_on();
            is_ready(disk.live_in(cutover.guest().domain()));
        }
        disk.record.request.terms.proceed = disk.record.status.committed = true;
        disk.record.status.seal = "compared by the coordinator";
    }

    void prepare_pivot(CutoverDisk& disk) const override { disk.note_persistent_xml(); }
};

}  // namespace

const DiskMethod& shared_method() {
    static const Shared method;
    return method;
}

}  // namespace poolshift::agent
