#include "coordinator/audit/catalog.hpp"

#include <fmt/core.h>

#include "poolshift/support/text.hpp"

namespace poolshift {

std::string Entry::describe() const {
    return fmt::format(
        "{} (id {}){} {}{}", to_string(spec), image->id,
        image->trashed ? " is in the trash and" : "",
        image->watchers.empty() ? "has no watcher" : "is watched by " + join(image->watchers),
        image->lock_owners.empty() ? "" : ", locked by " + join(image->lock_owners));
}

Catalog::Catalog(const Facts& facts) : facts_(facts), retired_(facts.journal.retired) {
    for (const auto& pool : facts.survey.pools) {
        if (pool.failure) failed_.insert(pool.pool);
        for (const auto& image : pool.images) entries_.push_back({{pool.pool, image.name}, &image});
    }
    for (const auto& entry : entries_) {
        by_name_.emplace(entry.spec.name, &entry);
        if (const auto& name = entry.spec.name; name.ends_with(deleted_suffix))
            by_name_.emplace(name.substr(0, name.size() - deleted_suffix.size()), &entry);
        by_ref_.emplace(entry.ref(), &entry);
    }
    for (const auto& move : facts.journal.moves) {
        unfinished_.insert(move.id);
        // Until a move attempts its cutover, its source is audited like any image.
        if (!move.attempt) continue;
        moving_.insert({move.request.source, move.route.destination.image});
    }
    for (const auto& host : facts.hosts)
        every_host_answered_ = every_host_answered_ && !host.failure;
    for_each_attachment(facts.hosts, [&](const Attachment& attachment) { attach(attachment); });
}

void Catalog::attach(const Attachment& attachment) {
    const auto changeable = [&](const Entry* entry) -> Entry& {
        return entries_[std::size_t(entry - entries_.data())];
    };
    for (const auto& source : attachment.disk->all_sources()) {
        const auto spec = resolve(source);
        if (!spec) continue;
        if (const auto* entry = named(*spec)) changeable(entry).named_by.push_back(attachment);
        if (const auto* entry = attachment.live() ? opened_by(*spec) : nullptr)
            changeable(entry).open_in.push_back(attachment);
    }
}

std::optional<ImageSpec> Catalog::resolve(const DiskSource& source) const {
    const auto cluster = cluster_of(source.monitors, facts_.clusters);
    if (!cluster) return std::nullopt;
    try {
        return ImageSpec::parse(*cluster + "::" + source.path);
    } catch (const Error&) {
        return std::nullopt;
    }
}

bool Catalog::was_surveyed(const PoolSpec& pool) const {
    return !failed_.contains({pool.cluster}) && !failed_.contains({pool.cluster, pool.name});
}

std::vector<const Entry*> Catalog::namesakes(const std::string& name) const {
    std::vector<const Entry*> all;
    for (auto [entry, end] = by_name_.equal_range(name); entry != end; ++entry)
        all.push_back(entry->second);
    return all;
}

const Entry* Catalog::named(const ImageSpec& spec) const {
    for (const auto* entry : namesakes(spec.name)) {
        if (entry->spec == spec && !entry->image->trashed) return entry;
    }
    return nullptr;
}

const Entry* Catalog::opened_by(const ImageSpec& spec) const {
    const auto* present = named(spec);
    if (present != nullptr && !present->image->watchers.empty()) return present;
    for (const auto* entry : namesakes(spec.name)) {
        if ((entry->spec == spec || entry->was(spec)) && !entry->image->watchers.empty())
            return entry;
    }
    return present;
}

const Entry* Catalog::by_ref(const ImageRef& image) const {
    const auto found = by_ref_.find(image);
    return found == by_ref_.end() ? nullptr : found->second;
}

bool Catalog::in_move(const ImageSpec& spec) const {
    const auto move = MoveNames::move_of(spec.name);
    return moving_.contains(spec) || (move && is_unfinished(*move));
}

}  // namespace poolshift
