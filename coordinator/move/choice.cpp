#include "coordinator/move/choice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/absence.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// One of a move's images, and the names that it has while it counts and while it does not.
struct Candidate {
    std::string_view role;
    ImageRef image;
    ImageSpec spec;
    std::string aside;
};

class Choice {
public:
    Choice(const Recovery& recovery, const MoveRecord& move, Kept kept)
        : recovery_(recovery),
          storage_(recovery.rescue.storage),
          move_(move),
          choice_(kept),
          clusters_(storage_.clusters()),
          kept_(kept == Kept::destination ? destination() : source()) {
        others_.push_back(kept == Kept::destination ? source() : destination());
        const auto spec = overlay_spec();
        // First, since a definition that names it has the source below it.
        if (const auto overlay = storage_.find(spec))
            others_.insert(others_.begin(), {"overlay", *overlay, spec, spec.name});
    }

    /// What a rescue would not change.
    void check() const {
        check_images();
        check_definitions(inventory());
    }

    void run() const {
        const auto hosts = inventory();
        check_images();
        check_definitions(hosts);
        check_hosts(hosts);
        require_closed();
        for (const auto& other : others_) {
            if (other.aside != other.spec.name && is_there(other))
                storage_.rename(other.image, other.spec.name, other.aside);
        }
        // No guest may start on it half merged.
        if (choice_ == Kept::overlay) storage_.rename(kept_.image, kept_.spec.name, kept_.aside);
        // A guest may have been started just before.
        require_closed();
        if (choice_ == Kept::overlay)
            storage_.merge_overlay(others_.front().image, kept_.image, [](const PassProgress&) {});
        repoint(hosts);
        for (const auto& other : others_) reject(other);
        // A host that returns would follow it to the destination.
        if (auto claim = own_claim(); claim && choice_ != Kept::destination) claim->erase(storage_);
        // Last, so that the overlay cannot be merged again over what a guest has written since.
        storage_.rename(kept_.image, kept_.aside, kept_.spec.name);
        if (choice_ != Kept::destination) return_placeholder();
        recovery_.journal.modify(move_.id, [&](MoveRecord& move) {
            note_order(move.asked.orders, recovery_.order);
            move.enter(MoveState::failed, recovery_.order.at);
            move.error = outcome();
        });
        recovery_.hosts.wake();
    }

private:
    Candidate source() const {
        const auto& spec = move_.request.source;
        return {"source", move_.route.source, spec, move_.names().fenced(spec.name)};
    }

    /// A record from a backup may be from before the copy was made.
    Candidate destination() const {
        Candidate copy{"destination", move_.destination(), move_.route.destination.image,
                       move_.names().staging()};
        if (!copy.image.id.empty()) return copy;
        auto found = storage_.find(move_.staging());
        if (!found && move_.restored && naming(source()) == Naming::temporary)
            found = storage_.find(copy.spec);
        copy.image = found.value_or(copy.image);
        return copy;
    }

    std::optional<StoredClaim> own_claim() const {
        const auto claim = StoredClaim::read(storage_, move_.route.source);
        return claim && (*claim)->request.move == move_.id ? claim : std::nullopt;
    }

    ImageSpec overlay_spec() const {
        const auto claim = own_claim();
        const auto named = claim ? (*claim)->request.terms.value().overlay.image : ImageSpec{};
        return named.name.empty() ? move_.overlay() : named;
    }

    Naming naming(const Candidate& one) const {
        return one.image.id.empty() ? Naming::neither
                                    : naming_of(storage_, one.image, one.spec.name, one.aside);
    }

    /// An image that someone has renamed or trashed is left alone.
    bool is_there(const Candidate& one) const { return naming(one) != Naming::neither; }

    void check_images() const {
        if (!is_there(kept_)) {
            throw Error(code::conflict,
                        fmt::format("the {} has been removed, trashed or renamed", kept_.role),
                        fmt::format("If it is in the trash, restore it as {}.", kept_.aside));
        }
        if (choice_ == Kept::destination && !may_be_whole()) {
            throw Error(code::conflict, "the destination is an unfinished copy",
                        "Keep the source. If a guest has used the copy all the same, first make "
                        "its definition name the destination.");
        }
        if (choice_ == Kept::overlay) check_overlay();
        const auto is_ours = [&](const ImageRef& image) {
            return image == kept_.image ||
                   std::ranges::count(others_, image, &Candidate::image) > 0;
        };
        if (const auto holder = storage_.find(kept_.spec); holder && !is_ours(*holder)) {
            throw Error(code::name_taken, "another image is called " + to_string(kept_.spec),
                        "Rename that image.");
        }
        for (const auto& other : recovery_.journal.unfinished()) {
            if (other.id != move_.id && is_ours(other.route.source))
                throw Error(code::conflict, fmt::format("move {} has one of its images", other.id),
                            "Cancel that move first.");
        }
    }

    bool may_be_whole() const {
        const auto stage = move_.halted_in;
        if (stage == MoveState::verifying || stage == MoveState::retiring) return true;
        // poolshift itself has seen signs of a switch.
        if (stage == MoveState::cutting_over && awaits_choice(move_) && !has_ended(move_.state))
            return true;
        if (move_.restored && is_published(naming(kept_))) return true;
        const auto claim = own_claim();
        if (claim && (!(*claim)->digest.empty() || (*claim)->synced_at != 0 ||
                      (*claim)->data == DataIn::destination))
            return true;
        return !move_.in_place() && !attachments_of(kept_.spec, inventory(), clusters_).empty();
    }

    void check_overlay() const {
        if (others_.size() == 1) {
            throw Error(code::bad_request, "this move has no overlay",
                        "Keep the source or the destination.");
        }
        const auto& overlay = others_.front().image;
        if (naming(kept_) == Naming::permanent &&
            storage_.last_write_below(overlay, kept_.image) >
                storage_.last_write(overlay, DiskFormat::overlay)) {
            throw Error(code::conflict,
                        "the source has its name again, and later writes than the overlay",
                        "The overlay has most likely been merged already. Keep the source.");
        }
    }

    std::vector<HostReport> inventory() const {
        InventoryRequest request{{kept_.spec.path()}};
        for (const auto& other : others_) request.paths.push_back(other.spec.path());
        return recovery_.hosts.inventory(request);
    }

    /// Unless a rescue has blocklisted them, the guest's QEMU and its agent may still be at work.
    void check_hosts(const std::vector<HostReport>& hosts) const {
        if (const auto claim = own_claim(); claim && (*claim)->rescued) return;
        if (const auto absent = awaited_host(hosts)) throw Error(*absent);
        for (const auto& host : hosts) {
            if (!has_ended(move_.state) || std::ranges::count(host.cutovers, move_.id) == 0)
                continue;
            throw Error(code::busy, host.host + " has not let go of this move's cutover",
                        "Ask again in a minute.");
        }
    }

    /// In place, a name does not tell the two apart, and needs no change.
    std::vector<Attachment> users(const Candidate& other,
                                  const std::vector<HostReport>& hosts) const {
        if (other.spec == kept_.spec) return {};
        const auto holder = storage_.find(other.spec);
        if (holder && *holder != other.image) return {};
        return attachments_of(other.spec, hosts, clusters_);
    }

    /// A guest's memory fits only the data that it was saved on.
    void check_saves(const std::vector<HostReport>& hosts) const {
        const auto fitting = choice_ == Kept::overlay ? others_.front().spec : kept_.spec;
        auto all = others_;
        all.push_back(kept_);
        for (const auto& one : all) {
            for (const auto& user : attachments_of(one.spec, hosts, clusters_)) {
                const bool fits = names_image(user.disk->source, fitting, clusters_) &&
                                  (choice_ == Kept::overlay || !move_.in_place());
                if (user.disk->definition != Definition::saved || fits) continue;
                throw Error(code::conflict, to_string(user) + " may be of other data than you keep",
                            "Keep the image that it names, or run `virsh managedsave-remove`.");
            }
        }
    }

    void check_definitions(const std::vector<HostReport>& hosts) const {
        check_saves(hosts);
        for (const auto& other : others_) {
            for (const auto& user : users(other, hosts)) {
                const auto what = fmt::format("{} names the {}", to_string(user), other.role);
                if (user.live()) throw Error(code::guest_alive, what, "Stop that guest first.");
                // Nothing has kept the source's monitors and secret. An agent of level 1 would take
                // the kept image for a qcow2 file.
                const bool crosses_back = choice_ != Kept::destination &&
                                          other.spec.pool.cluster != kept_.spec.pool.cluster;
                if (crosses_back || (other.role == "overlay" && fleet_level().level < 2)) {
                    throw Error(
                        code::conflict, what,
                        fmt::format("Make it name the raw image {} first.", to_string(kept_.spec)));
                }
            }
        }
    }

    void require_closed() const {
        auto closed = others_;
        if (choice_ == Kept::overlay) closed.push_back(kept_);
        for (const auto& one : closed) {
            if (one.image.id.empty() || !storage_.inspect(one.image)) continue;
            const auto watchers = storage_.watchers(one.image);
            if (watchers.empty()) continue;
            // A dead client's watch can fail to lapse until someone asks for its answer.
            const bool answers = !storage_.live_watchers(one.image).empty();
            throw Error(code::guest_alive,
                        fmt::format("the {} is open in {}", one.role, join(watchers)),
                        answers ? "Stop that guest first."
                                : "It does not answer. If it is dead, ask again in a minute.");
        }
    }

    /// Under a name of its own: after a restore, a fenced source in the trash counts as proved.
    void reject(const Candidate& other) const {
        const auto name = other.aside + "-rejected";
        if (other.image.id.empty() ||
            (!is_there(other) && storage_.find({other.spec.pool, name}) != other.image))
            return;
        storage_.rename(other.image, other.aside, name);
        storage_.trash(other.image, name, recovery_.deferment);
    }

    void repoint(const std::vector<HostReport>& hosts) const {
        const auto to =
            choice_ == Kept::destination ? move_.route.destination : Location{kept_.spec};
        for (const auto& other : others_) {
            for (const auto& user : users(other, hosts)) {
                recovery_.hosts.repoint(user.host->host,
                                        {user.domain->uuid, {other.spec, to, clusters_}});
            }
        }
    }

    void return_placeholder() const {
        const auto& placeholder = move_.route.placeholder;
        const auto& spec = move_.route.destination.image;
        const auto aside = move_.names().placeholder();
        if (placeholder && storage_.find({spec.pool, aside}) == placeholder && !storage_.find(spec))
            storage_.rename(*placeholder, aside, spec.name);
    }

    /// Workflows take a failed move's volume to be on its source, unless it is `forgotten`.
    Problem outcome() const {
        return {
            choice_ == Kept::destination ? code::forgotten : code::images_diverged,
            fmt::format("the move was not proved, and an operator kept the {}: the volume is {}",
                        name_of(choice_), to_string(kept_.spec)),
            "Its other images are in the trash. `poolshift verify` finds any definition on a "
            "host that was down."};
    }

    const Recovery& recovery_;
    Storage& storage_;
    const MoveRecord& move_;
    Kept choice_;
    ClusterMap clusters_;
    Candidate kept_;
    std::vector<Candidate> others_;
};

}  // namespace

bool awaits_choice(const MoveRecord& move) {
    if (!move.error) return false;
    if (move.error->code == code::forgotten) return true;
    return move.state == MoveState::needs_attention &&
           std::ranges::any_of(
               std::array{code::agent_contradicted, code::destination_gone, code::images_diverged,
                          code::overlay_written, code::proof_failed, code::restored},
               [&](Code code) { return move.error->code == code; });
}

void check_choice(const Recovery& recovery, const MoveRecord& move, Kept kept) {
    Choice(recovery, move, kept).check();
}

void keep_only(const Recovery& recovery, const MoveRecord& move, Kept kept) {
    if (!awaits_choice(move)) {
        throw Error(code::conflict, fmt::format("the images of move {} have not diverged", move.id),
                    fmt::format("See `poolshift show {}`.", move.id));
    }
    log::info(log::job(move.id),
              fmt::format("{} asks: keep the {}", recovery.order.by, name_of(kept)));
    Choice(recovery, move, kept).run();
}

}  // namespace poolshift
