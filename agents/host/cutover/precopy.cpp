// The coordinator has copied nearly all of the disk. An overlay takes the guest's writes while the
// agent copies the rest, and QEMU then copies only what the overlay holds.

#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/cutover.hpp"
#include "agents/host/cutover/method.hpp"

namespace poolshift::agent {
namespace {

class Precopy : public DiskMethod {
public:
    std::optional<NewOverlay> prepare_overlay(CutoverDisk& disk) const override {
        const auto& request = disk.request;
        const auto live = disk.live_in(disk.cutover.guest().domain());
        if (disk.side_of(live) == Side::overlay) return std::nullopt;
        // Or someone's snapshot would be noted as the disk to put back, and may be gone by then.
        require(disk.side_of(live.source) == Side::source, "the disk was given another image");
        require(live.raw && !live.encrypted && !live.unflushed,
                "the disk became unfit for an overlay");
        disk.require_no_job();
        disk.require_room();
        disk.recheck_source();
        disk.recheck_destination(0);
        disk.note_persistent_xml();
        // Before the overlay: while one can hold writes, nobody can open the source by name.
        disk.fence_source();
        disk.change_claim([](Claim& claim) { claim.data = DataIn::overlay; });
        // QEMU will connect afresh, and can do nothing else until the monitors and the pool answer.
        require(disk.cutover.host().open_storage({})->watchers(request.overlay).empty(),
                "the overlay was opened");
        return NewOverlay{request.disk.target, request.terms.overlay};
    }

    /// libvirt has put the overlay into the persistent XML too, and it stays there. Only then does
    /// libvirt store an external snapshot that someone takes on top of it.
    void after_overlay(CutoverDisk& disk) const override {
        const auto& request = disk.request;
        disk.note_qemu_on(request.overlay);
        // libvirt puts it on whatever is on top by then. The copy would lack a layer in between.
        const auto live = disk.live_in(disk.cutover.guest().domain());
        require(disk.side_of(live.source) == Side::overlay &&
                    (live.backing.empty() ||
                     live.backing.front().path == request.relocation.from.path()),
                "the disk was given another image");
    }

    void copy_rest(CutoverDisk& disk) const override {
        auto& cutover = disk.cutover;
        const auto& request = disk.request;
        if (!disk.record.source_digest.empty()) return;
        disk.recheck_source();
        std::string digest;
        disk.effect("copy-rest", [&] {
            auto& storage = cutover.storage();
            auto versions = storage.versions_in(request.overlay);
            digest =
                storage.copy_head({request.source, request.destination}, versions, disk.progress());
            if (!request.exhaustive) return;
            require_identical(
                storage,
                {.source = request.source, .destination = request.destination, .exhaustive = true},
                "the disk", disk.progress());
        });
        disk.record.source_digest = digest;
    }

    void converge(CutoverDisk& disk) const override {
        bring_in_sync(disk, CopyDepth::top_synchronously);
        check_copy(disk, CopyDepth::top_synchronously, disk.record.source_digest);
    }

    void prepare_pivot(CutoverDisk& disk) const override {
        require(
            disk.cutover.storage().version_digest(disk.request.source) == disk.record.source_digest,
            "the source was written to");
        publish_checked(disk);
    }
};

}  // namespace

const DiskMethod& precopy_method() {
    static const Precopy method;
    return method;
}

}  // namespace poolshift::agent
