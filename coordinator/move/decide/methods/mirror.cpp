// In this method QEMU copies the whole head. It serves disks that take no overlay.

#include <fmt/core.h>

#include "coordinator/move/decide/methods/method.hpp"

namespace poolshift {
namespace {

class Mirror : public MoveMethod {
public:
    void add_notes(std::vector<std::string>& notes, const PlannedDisk& disk) const override {
        notes.emplace_back(
            "A mirror writes the whole head, which then shares no space with snapshots or a "
            "parent.");
        if (disk.placement.guest.value().disk->qcow2)
            notes.emplace_back(
                "The copy is a new qcow2 file, uncompressed and with clusters of 64 KiB.");
    }

    std::optional<Decision> prepare(Decider& decider, const Placement& placement) const override {
        const auto& disk = *placement.guest.value().disk;
        if (auto step = await_room(decider)) return step;
        // QEMU opens the destination with the disk's passphrase, so the destination needs the
        // source's LUKS header.
        if (auto step = disk.encrypted ? first_pass(decider) : std::nullopt) return step;
        if (disk.qcow2 ? decider.view.formatted
                       : decider.destination().size == decider.source().size)
            return std::nullopt;
        decider.record.copy.dirty = true;
        return decider.act(disk.qcow2 ? Action::format_destination : Action::resize_destination);
    }

    void begin(Decider& decider, const Placement& placement) const override {
        auto& terms = decider.attempt().request.terms;
        if (placement.guest.value().disk->qcow2) terms.format = DiskFormat::qcow2;
        prefer_background(decider);
    }

    Decision cut_over(Decider& decider) const override { return with_agent(decider, false); }

    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared after the mirror had caught up", extent);
    }
    bool source_stands_still() const override { return false; }
    std::string source_proof() const override {
        return "QEMU mirrored each write until the pivot; size, snapshots and settings are as they "
               "were";
    }
};

}  // namespace

void prefer_background(Decider& decider) {
    auto& terms = decider.attempt().request.terms;
    // An agent of version 0.2 would take a background job for a synchronous one.
    if (terms.tombstone && !decider.record.extra.outrun) terms.background = true;
}

const MoveMethod& mirror_method() {
    static const Mirror method;
    return method;
}

}  // namespace poolshift
