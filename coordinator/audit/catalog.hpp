#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "coordinator/audit/findings.hpp"

namespace poolshift {

/// Cinder adds this to the name of a deleted volume's image that still has clones.
inline constexpr std::string_view deleted_suffix = ".deleted";

/// An entry is a surveyed image, with the disks that use it.
struct Entry {
    ImageSpec spec{};
    const SurveyedImage* image = nullptr;
    /// These disks of running guests are taken to have the image open.
    std::vector<Attachment> open_in{};
    /// These disks name the image in their XML.
    std::vector<Attachment> named_by{};

    ImageRef ref() const { return {spec.pool, image->id}; }
    /// Returns whether the image was called `name` until Cinder added `deleted_suffix`.
    bool was(const ImageSpec& name) const {
        return spec == ImageSpec{name.pool, name.name + std::string(deleted_suffix)};
    }
    bool has_stray_watcher() const { return image->watchers.size() > open_in.size(); }
    /// Returns one line of evidence for a finding.
    std::string describe() const;
};

/// The catalog indexes the facts, so that an audit takes time in proportion to their size.
class Catalog {
public:
    explicit Catalog(const Facts& facts);

    const Facts& facts() const { return facts_; }
    const std::vector<Entry>& entries() const { return entries_; }
    const RetiredIndex& retired() const { return retired_; }
    bool every_host_answered() const { return every_host_answered_; }

    /// Returns nothing if the source's path is invalid or its cluster is unknown.
    std::optional<ImageSpec> resolve(const DiskSource& source) const;
    bool was_surveyed(const PoolSpec& pool) const;
    /// Returns the image that opening this name would find.
    const Entry* named(const ImageSpec& spec) const;
    /// Returns the image that a running guest with this XML has open, as far as watchers tell.
    const Entry* opened_by(const ImageSpec& spec) const;
    /// Returns every image, in any pool or trash, that has or had this name.
    std::vector<const Entry*> namesakes(const std::string& name) const;
    const Entry* by_ref(const ImageRef& image) const;

    /// Returns whether an unfinished move accounts for whatever state the image is in.
    bool in_move(const ImageSpec& spec) const;
    bool is_unfinished(const std::string& move) const { return unfinished_.contains(move); }

private:
    void attach(const Attachment& attachment);

    const Facts& facts_;
    RetiredIndex retired_;
    std::vector<Entry> entries_;
    std::multimap<std::string, const Entry*> by_name_;
    std::map<ImageRef, const Entry*> by_ref_;
    std::set<PoolSpec> failed_;
    std::set<ImageSpec> moving_;
    std::set<std::string> unfinished_;
    bool every_host_answered_ = true;
};

void diagnose_disk(const Catalog& catalog, const Attachment& attachment,
                   std::vector<Diagnosis>& found);

}  // namespace poolshift
