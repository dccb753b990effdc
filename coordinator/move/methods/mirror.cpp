// QEMU copies the whole head, for a disk that takes no overlay.

#include <fmt/core.h>

#include "coordinator/move/methods/method.hpp"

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

    std::optional<Decision> prepare(Turn& turn, const Placement& placement) const override {
        const auto& disk = *placement.guest.value().disk;
        if (auto step = await_room(turn)) return step;
        // QEMU opens the destination with the disk's passphrase, so it needs the source's LUKS
        // header.
        if (auto step = disk.encrypted ? first_pass(turn) : std::nullopt) return step;
        if (disk.qcow2 ? turn.view.formatted : turn.destination().size == turn.source().size)
            return std::nullopt;
        turn.record.copy.dirty = true;
        return turn.act(disk.qcow2 ? Action::format_destination : Action::resize_destination);
    }

    void begin(Turn& turn, const Placement& placement) const override {
        if (placement.guest.value().disk->qcow2)
            turn.attempt().request.terms.value().format = DiskFormat::qcow2;
    }

    Decision cut_over(Turn& turn) const override { return with_agent(turn, false); }

    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared after the mirror had caught up", extent);
    }
    bool seals_source() const override { return false; }
    std::string source_proof() const override {
        return "QEMU mirrored each write until the pivot; size, snapshots and settings are as they "
               "were";
    }
};

}  // namespace

const MoveMethod& mirror_method() {
    static const Mirror method;
    return method;
}

}  // namespace poolshift
