#include "tests/simulation/promises.hpp"

#include <algorithm>

#include "poolshift/model/codec.hpp"

namespace poolshift::testing {
namespace {

void require(bool holds, const char* otherwise) {
    if (!holds) throw Violation{otherwise};
}

std::vector<std::pair<std::string, Blocks>> history(const FakeImage& image) {
    std::vector<std::pair<std::string, Blocks>> all;
    for (const auto& snapshot : image.info.snapshots)
        all.emplace_back(snapshot.name, image.at(snapshot.id));
    return all;
}

}  // namespace

std::string Promises::retire_older_copy(Journal& journal) {
    Retired retired{.move = "0" + move,
                    .name = destination,
                    .location = {source},
                    .successor = {source.pool, source_id},
                    .guarded = source != destination};
    const ImageSpec trashed{destination.pool, retired.name_in_trash()};
    retired.image = ceph.add(trashed);
    ceph.names.erase(trashed);
    auto& old = ceph.images.at(reused_id = retired.image.id);
    const auto& present = ceph.images.at(source_id);
    // The second snapshot is from after that move.
    if (const auto& snapshots = present.info.snapshots; !snapshots.empty()) {
        old.head = present.at(snapshots[0].id);
        retired.snapshots = {{ceph.snapshot(reused_id, snapshots[0].name), snapshots[0].id}};
    }
    // The volume has dropped this one since.
    ceph.snapshot(reused_id, "dropped");
    old.info.settings.meta["key"] = "older";
    old.head.front() = -1;
    old.info.trashed = true;
    retired.digest = retired.digest_with(
        old.info, ceph.connect()->version_digest(retired.image, ignore_progress));
    journal.retired.put(retired);
    reused = old;
    return retired.move;
}

std::optional<Claim> Promises::claim() const {
    const auto& text = ceph.images.at(source_id).claim;
    return text.empty() ? std::nullopt : std::optional(decode<Claim>(text));
}

bool Promises::only_the_guard_prevents_a_start() const {
    if (source != destination || host.alive()) return false;
    const auto present = claim();
    return present && !present->closed();
}

void Promises::note_write() {
    in_doubt |= ceph.images.at(source_id).claim.find(R"("data":"switching")") != std::string::npos;
}

/// The agent has allowed a step that QEMU did not live to take, and nothing shows that it did not.
void Promises::note_claim() {
    if (host.alive() || in_doubt) return;
    const auto& text = ceph.images.at(source_id).claim;
    if (text.find(R"("data":"leaving")") != std::string::npos)
        in_doubt = text.find(R"("synced_at":0)") == std::string::npos;
}

void Promises::note_qemus_end(bool clean) {
    const auto present = claim();
    if (!present || present->closed()) return;
    // A commit has made the last write, and QEMU's cache takes its earlier ones with it.
    in_doubt |=
        present->committing && !clean &&
        ceph.images.at(source_id).written > ceph.images.at(present->request.overlay.id).written;
    if (present->synced_at == 0) return;
    const bool locked = ceph.images.at(source_id).lock_owner == host.address();
    // A job in the background catches up after the suspension's flush.
    in_doubt |= present->request.terms.background && present->data == DataIn::switching;
    in_doubt |= present->data == DataIn::leaving ||
                (present->data != DataIn::switching && !clean && !locked);
}

void Promises::check_always() const {
    require(reused_id.empty() || ceph.images.contains(reused_id), "a retired source was deleted");
    require(ceph.images.contains(source_id), "the source was deleted");
    const auto is_qemus = [&](const std::string& address) {
        return address == host.address() || address.starts_with(host.address() + "+");
    };
    require(!host.alive() || std::ranges::none_of(ceph.blocklist, is_qemus),
            "a living guest was blocklisted");
    if (ceph.images.at(source_id).info.name == MoveNames(move).fenced() &&
        !ceph.tombstones.contains(source) && ceph.named(source) == nullptr)
        require(claim().value_or(Claim{}).data != DataIn::overlay,
                "the volume's name is free while its data is in an overlay");
    require(reader == nullptr || reader->content(0).value_or(acknowledged) == acknowledged,
            "a write is lost: another guest reads a shared image that is not whole");
    if (const auto seen = only_the_guard_prevents_a_start() ? std::nullopt : host.content(disk)) {
        require(*seen == acknowledged,
                "a write is lost: the guest has, or would start on, stale data");
        return;
    }
    const bool kept = std::ranges::any_of(ceph.images, [&](const auto& entry) {
        const auto under = [](Blocks blocks, const FakeImage* top) {
            for (const auto& [block, value] : top == nullptr ? FakeImage().clusters : top->clusters)
                blocks.at(block) = value;
            return blocks;
        };
        const auto* cover = ceph.named(FakeHost::cover_of(disk));
        return under(entry.second.head, cover) == acknowledged ||
               under(under(ceph.images.at(source_id).head, &entry.second), cover) == acknowledged;
    });
    require(kept, "a write is lost: no image has it");
}

bool Promises::awaits_neighbour() const { return ceph.named(FakeHost::cover_of(disk)) != nullptr; }

void Promises::check_name_is_not_stale() const {
    const auto* named = ceph.named(source);
    const auto* cover = ceph.named(FakeHost::cover_of(disk));
    require(named == nullptr || cover != nullptr || named->head == acknowledged,
            "the volume's name opens stale data");
}

void Promises::check_ended(const Journal& journal, bool should_be_paused, Meddling meddled) const {
    const auto record = journal.moves.get(move);
    const bool reconnected = record.state == MoveState::complete && record.request.reconnects();
    const bool moved = record.state == MoveState::complete && !reconnected;
    require(
        !reconnected || std::ranges::count(ceph.watchers(source_id), "qemu-1") == 0 || !was_open,
        "the guest was reconnected, and has its old connection");
    if (record.state == MoveState::failed) {
        const auto cause = record.error.value();
        if (cause.code != code::no_space || !meddled.filled_pool)
            throw Violation{"the move failed without cause: " + cause.message};
    }
    require(!ceph.tombstones.contains(source), "a tombstone was left behind");
    const auto& home = moved ? destination : source;
    const auto& old = ceph.images.at(source_id);
    const auto is_ours = [&](const std::string& name) {
        return name == source.name || MoveNames::move_of(name) == move;
    };
    require(std::ranges::count_if(ceph.names,
                                  [&](const auto& one) { return is_ours(one.first.name); }) == 1 &&
                ceph.named(home) != nullptr,
            "there are other names than the volume's own");
    const auto is_left = [&](const auto& one) {
        return is_ours(one.second.info.name) && (moved || one.first != reused_id);
    };
    require(std::ranges::count_if(ceph.images, is_left) == (moved ? 2 : 1),
            "an image was left behind");
    if (!reused_id.empty()) {
        const auto& now = ceph.images.at(reused_id);
        const auto retired = journal.retired.index().find(ImageRef{destination.pool, reused_id});
        require(moved ? !retired && ceph.names.at(home) == reused_id
                      : retired && now.info.trashed && now.info.name == retired->name_in_trash(),
                "the retired source is neither the volume nor back in the trash");
        require(moved || (now.head == reused.head && history(now) == history(reused) &&
                          now.info.settings == reused.info.settings),
                "an undo that backed out has changed the retired source");
    }
    require(moved || old.claim.empty(), "a claim was left behind");
    require(old.info.trashed == moved,
            "the source is not in the trash exactly when the move is complete");
    require(ceph.named(home)->head == acknowledged, "a write is lost: the volume lacks it");
    require(history(*ceph.named(home)) == history(old), "the snapshots differ");
    require(ceph.named(home)->info.settings == old.info.settings, "the image-meta differs");
    require(std::ranges::none_of(
                old.info.snapshots,
                [](const Snapshot& one) { return MoveNames::move_of(one.name).has_value(); }),
            "a work snapshot was left behind");
    require(!moved || ceph.watchers(source_id).empty(), "the source was retired with a watcher");
    require(!moved || (record.checks.size() == 8 && std::ranges::all_of(record.checks, &Check::ok)),
            "complete without every check");

    auto disks = host.describe().disks;
    if (reader != nullptr) std::ranges::copy(reader->describe().disks, std::back_inserter(disks));
    for (const auto& one : disks) {
        if (std::size_t(one.target.back() - 'a') != disk) continue;
        if (one.source.path == home.path() && one.backing.empty() && !one.job) continue;
        throw Violation{fmt::format("the {} XML names {}, with {} layers below and {} job",
                                    name_of(one.definition), one.source.path, one.backing.size(),
                                    one.job ? "a" : "no")};
    }
    require(host.describe().disk(Definition::saved, "vda") == nullptr, "the guest was left saved");
    require(!host.alive() || host.paused == should_be_paused,
            "the guest was not left running or paused as it was found");
    require(!host.guard_refuses(home.path()), "the guard refuses the volume");
    require(home == source || host.guard_refuses(source.path()), "the guard allows the old name");
}

void Promises::check_needs_judgement(const MoveRecord& record, Meddling meddled) const {
    const auto cause = record.error.value_or(Problem{});
    if (cause.code == code::images_diverged && meddled.qemu_ended &&
        (in_doubt || meddled.clocks_disagree || claim().value_or(Claim{}).on_snapshot))
        return;
    // A rescue completes the destination's data if the source's pool is full, but adds no snapshot.
    if (const auto left = claim();
        snapshots_changed && left && left->rescued && left->data == DataIn::destination &&
        cause.message ==
            "the move is not proved: the source's size, snapshots or settings changed after the "
            "last copy")
        return;
    // A rename of such an image that is cut short leaves it with the meddler's name too.
    if (cause.code == code::agent_contradicted && meddled.renamed_own_image &&
        ceph.names.contains({source.pool, "renamed-" + move}))
        return;
    // An agent that sees no processes takes a reader that libvirt has lost for stopped.
    if (reader != nullptr && host.lost && cause.message.find("is open in") != std::string::npos)
        return;
    throw Violation{"the move needs attention without cause: " + cause.message};
}

}  // namespace poolshift::testing
