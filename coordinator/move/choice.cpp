#include "coordinator/move/choice.hpp"

#include <fmt/core.h>

#include <algorithm>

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

    void run() {
        check_images();
        const auto hosts = inventory();
        check_definitions(hosts);
        require_closed();
        recovery_.journal.modify(move_.id, [&](MoveRecord& move) {
            note_order(move.asked.orders, recovery_.order);
            if (!has_ended(move.state)) request_forget(move, recovery_.order.at);
        });
        for (const auto& other : others_) {
            if (other.aside != other.spec.name && is_there(other))
                storage_.rename(other.image, other.spec.name, other.aside);
        }
        // A guest may have been started just before.
        require_closed();
        if (choice_ == Kept::overlay) merge();
        // A host that returns would follow it to the destination.
        if (auto claim = own_claim(); claim && choice_ != Kept::destination) claim->erase(storage_);
        repoint(hosts);
        for (const auto& other : others_) {
            if (is_there(other)) storage_.trash(other.image, other.aside, recovery_.deferment);
        }
        // Last, so that the overlay cannot be merged again over what a guest has written since.
        storage_.rename(kept_.image, kept_.aside, kept_.spec.name);
        if (choice_ != Kept::destination) return_placeholder();
        recovery_.journal.modify(move_.id, [&](MoveRecord& move) { move.error = outcome(); });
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
        if (choice_ == Kept::destination && !is_published(naming(kept_)) &&
            move_.halted_in != MoveState::cutting_over)
            throw Error(code::conflict, "the destination is an unfinished copy",
                        "Keep the source.");
        if (choice_ == Kept::overlay && others_.size() == 1) throw no_overlay();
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

    std::vector<HostReport> inventory() const {
        InventoryRequest request;
        for (const auto& other : others_) request.paths.push_back(other.spec.path());
        return recovery_.hosts.inventory(request);
    }

    /// In place, a name does not tell the two apart, and needs no change.
    std::vector<Attachment> users(const Candidate& other,
                                  const std::vector<HostReport>& hosts) const {
        if (other.spec == kept_.spec) return {};
        const auto holder = storage_.find(other.spec);
        if (holder && *holder != other.image) return {};
        return attachments_of(other.spec, hosts, clusters_);
    }

    void check_definitions(const std::vector<HostReport>& hosts) const {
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
            if (!is_there(one)) continue;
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

    void merge() const {
        // No guest may start on it half merged.
        storage_.rename(kept_.image, kept_.spec.name, kept_.aside);
        storage_.merge_overlay(others_.front().image, kept_.image, [](const PassProgress&) {});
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

Error no_overlay() {
    return {code::bad_request, "this move has no overlay", "Keep the source or the destination."};
}

bool awaits_choice(const MoveRecord& move) {
    if (!move.error) return false;
    if (move.error->code == code::forgotten) return true;
    return move.state == MoveState::needs_attention &&
           std::ranges::any_of(
               std::array{code::agent_contradicted, code::destination_gone, code::images_diverged,
                          code::overlay_written, code::proof_failed, code::restored},
               [&](Code code) { return move.error->code == code; });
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
