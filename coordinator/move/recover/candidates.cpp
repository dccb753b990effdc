#include "coordinator/move/recover/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/fleet/absence.hpp"
#include "coordinator/move/recover/claims.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

Candidate source_of(const Candidates& all) {
    const auto& move = all.move;
    return {Kept::source, move.route.source, move.request.source,
            move.source().fenced_name(all.storage)};
}

/// A record from a backup may be from before the copy was made.
Candidate destination_of(const Candidates& all) {
    const auto& move = all.move;
    Candidate copy{Kept::destination, move.destination(), move.route.destination.image,
                   move.names().staging()};
    if (!copy.image.id.empty()) return copy;
    auto found = all.storage.find(move.staging());
    if (!found && move.restored && all.naming(source_of(all)) == Naming::temporary)
        found = all.storage.find(copy.spec);
    copy.image = found.value_or(copy.image);
    return copy;
}

std::optional<Candidate> overlay_of(const Candidates& all) {
    auto spec = all.claim ? (*all.claim)->request.terms.overlay.image : ImageSpec{};
    if (spec.name.empty()) spec = all.move.overlay();
    const auto image = find_overlay(all.storage, spec).second;
    if (!image) return std::nullopt;
    return Candidate{Kept::overlay, *image, spec, MoveNames::spent(spec.name)};
}

bool may_be_whole(const Candidates& all) {
    const auto& move = all.move;
    const auto stage = move.halted_in;
    if (stage == MoveState::verifying || stage == MoveState::retiring) return true;
    // poolshift itself has seen signs of a switch.
    if (stage == MoveState::cutting_over && awaits_choice(move) && !has_ended(move.state))
        return true;
    if (move.restored && is_published(all.naming(all.kept))) return true;
    if (const auto& claim = all.claim;
        claim && (!(*claim)->digest.empty() || (*claim)->synced_at != 0 ||
                  (*claim)->data == DataIn::destination))
        return true;
    return !move.in_place() && !attachments_of(all.kept.spec, all.hosts, all.clusters).empty();
}

void check_overlay(const Candidates& all) {
    if (!all.overlay) {
        throw Error(code::bad_request, "this move has no overlay",
                    "Keep the source or the destination.");
    }
    const auto& overlay = all.overlay->image;
    if (all.naming(all.kept) == Naming::permanent &&
        all.storage.last_write_below(overlay, all.kept.image) >
            all.storage.last_write(overlay, DiskFormat::overlay)) {
        throw Error(code::conflict,
                    "the source has its name again, and later writes than the overlay",
                    "The overlay has most likely been merged already. Keep the source.");
    }
}

void check_images(const Candidates& all, const MoveJournal& journal) {
    const auto& kept = all.kept;
    if (!all.is_there(kept)) {
        throw Error(code::conflict,
                    fmt::format("the {} has been removed, trashed or renamed", name_of(kept.role)),
                    fmt::format("If it is in the trash, restore it as {}.", kept.aside));
    }
    if (all.choice == Kept::destination && !may_be_whole(all)) {
        throw Error(code::conflict, "the destination is an unfinished copy",
                    "Keep the source. If a guest has used the copy all the same, first make "
                    "its definition name the destination.");
    }
    if (all.choice == Kept::overlay) check_overlay(all);
    const auto is_ours = [&](const ImageRef& image) {
        return image == kept.image || std::ranges::count(all.others, image, &Candidate::image) > 0;
    };
    if (const auto holder = all.storage.find(kept.spec); holder && !is_ours(*holder)) {
        throw Error(code::name_taken, "another image is called " + to_string(kept.spec),
                    "Rename that image.");
    }
    for (const auto& other : journal.unfinished()) {
        if (other.id != all.move.id && is_ours(other.route.source))
            throw Error(code::conflict, fmt::format("move {} has one of its images", other.id),
                        "Cancel that move first.");
    }
}

/// A guest's memory fits only the data that it was saved on.
void check_saves(const Candidates& all) {
    const auto fitting = all.choice == Kept::overlay ? all.overlay.value().spec : all.kept.spec;
    auto images = all.others;
    images.push_back(all.kept);
    for (const auto& one : images) {
        for (const auto& user : attachments_of(one.spec, all.hosts, all.clusters)) {
            const bool fits = names_image(user.disk->source, fitting, all.clusters) &&
                              (all.choice == Kept::overlay || !all.move.in_place());
            if (user.disk->definition != Definition::saved || fits) continue;
            throw Error(code::conflict, to_string(user) + " may be of other data than you keep",
                        "Keep the image that it names, or run `virsh managedsave-remove`.");
        }
    }
}

void check_definitions(const Candidates& all) {
    for (const auto& other : all.others) {
        for (const auto& user : all.users(other)) {
            const auto what = fmt::format("{} names the {}", to_string(user), name_of(other.role));
            if (user.live()) throw Error(code::guest_alive, what, "Stop that guest first.");
            // No record has kept the source's monitors and secret.
            const bool crosses_back = all.choice != Kept::destination &&
                                      other.spec.pool.cluster != all.kept.spec.pool.cluster;
            if (crosses_back) {
                throw Error(
                    code::conflict, what,
                    fmt::format("Make it name the raw image {} first.", to_string(all.kept.spec)));
            }
        }
    }
}

}  // namespace

Candidates::Candidates(const Recovery& recovery, const MoveRecord& of, Kept chosen)
    : storage(recovery.rescue.storage),
      move(of),
      choice(chosen),
      clusters(storage.clusters()),
      claim(claim_of(storage, of)),
      kept(source_of(*this)),
      overlay(overlay_of(*this)) {
    if (overlay) others.push_back(*overlay);
    others.push_back(destination_of(*this));
    if (choice == Kept::destination) std::swap(kept, others.back());
    InventoryRequest request{{kept.spec.path()}};
    for (const auto& other : others) request.paths.push_back(other.spec.path());
    hosts = recovery.hosts.inventory(request);
}

Naming Candidates::naming(const Candidate& one) const {
    return one.image.id.empty() ? Naming::neither
                                : naming_of(storage, one.image, one.spec.name, one.aside);
}

std::vector<Attachment> Candidates::users(const Candidate& other) const {
    // In a move in place both images have the same name, so no definition needs a change.
    if (other.spec == kept.spec) return {};
    const auto holder = storage.find(other.spec);
    if (holder && *holder != other.image) return {};
    return attachments_of(other.spec, hosts, clusters);
}

void check_candidates(const Candidates& all, const MoveJournal& journal) {
    check_images(all, journal);
    check_saves(all);
    check_definitions(all);
}

void check_hosts(const Candidates& all) {
    // A rescue has blocklisted both QEMU and the agent.
    if (all.claim && (*all.claim)->rescued) return;
    if (const auto absent = awaited_host(all.hosts)) throw Error(*absent);
    for (const auto& host : all.hosts) {
        if (!has_ended(all.move.state) || std::ranges::count(host.cutovers, all.move.id) == 0)
            continue;
        throw Error(code::busy, host.host + " has not let go of this move's cutover",
                    "Ask again in a minute.");
    }
}

void require_closed(const Candidates& all) {
    auto closed = all.others;
    if (all.choice == Kept::overlay) closed.push_back(all.kept);
    for (const auto& one : closed) {
        if (one.image.id.empty() || !all.storage.inspect(one.image)) continue;
        const auto watchers = all.storage.watchers(one.image);
        if (watchers.empty()) continue;
        // A dead client's watch can fail to lapse until someone asks for its answer.
        const bool answers = !all.storage.live_watchers(one.image).empty();
        throw Error(code::guest_alive,
                    fmt::format("the {} is open in {}", name_of(one.role), join(watchers)),
                    answers ? "Stop that guest first."
                            : "It does not answer. If it is dead, ask again in a minute.");
    }
}

}  // namespace poolshift
