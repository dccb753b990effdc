#include "poolshift/model/image.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "poolshift/support/error.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr std::string_view cluster_separator = "::";
constexpr std::size_t max_name_length = 255;

/// Splits at slashes, after taking off any cluster.
std::vector<std::string> split_spec(std::string_view text, std::string& cluster) {
    text = trim(text);
    if (const auto end = text.find(cluster_separator); end < text.find('/')) {
        cluster = text.substr(0, end);
        check_name("cluster", cluster);
        text.remove_prefix(end + cluster_separator.size());
    }
    return split(text, "/");
}

void assign_pool(PoolSpec& pool, const std::vector<std::string>& parts) {
    pool.name = parts.front();
    check_name("pool", pool.name);
    if (parts.size() == 1) return;
    pool.space = parts.back();
    check_name("namespace", pool.space);
}

std::string pool_path(const PoolSpec& pool) {
    return pool.space.empty() ? pool.name : pool.name + "/" + pool.space;
}

}  // namespace

void check_name(std::string_view what, std::string_view name) {
    const auto refuse = [&](std::string_view why) {
        throw Error(
            code::bad_request,
            fmt::format("the {} name '{}' {}", what, printable(name.substr(0, 60)), why),
            "Write [CLUSTER::]POOL[/NAMESPACE], and for an image then /IMAGE, without a snapshot.");
    };
    if (name.empty()) refuse("is empty");
    if (name.size() > max_name_length) refuse("is longer than 255 bytes");
    if (name.find_first_of("/@") != std::string_view::npos) refuse("holds '/' or '@'");
    if (printable(name) != name) refuse("holds a control character or is not UTF-8");
    if (trim(name) != name) refuse("begins or ends with a space");
}

PoolSpec PoolSpec::parse(std::string_view text) {
    PoolSpec pool;
    const auto parts = split_spec(text, pool.cluster);
    if (parts.size() > 2) {
        throw Error(code::bad_request, fmt::format("'{}' is not a pool", printable(text)),
                    "Write POOL or POOL/NAMESPACE.");
    }
    assign_pool(pool, parts);
    return pool;
}

ImageSpec ImageSpec::parse(std::string_view text) {
    ImageSpec image;
    auto parts = split_spec(text, image.pool.cluster);
    if (parts.size() < 2 || parts.size() > 3) {
        throw Error(code::bad_request, fmt::format("'{}' is not an image", printable(text)),
                    "Write POOL/IMAGE or POOL/NAMESPACE/IMAGE.");
    }
    image.name = parts.back();
    check_name("image", image.name);
    parts.pop_back();
    assign_pool(image.pool, parts);
    return image;
}

PoolSpec PoolSpec::stored(std::string_view text) {
    PoolSpec pool;
    if (const auto end = text.find(cluster_separator); end < text.find('/')) {
        pool.cluster = text.substr(0, end);
        text.remove_prefix(end + cluster_separator.size());
    }
    const auto slash = text.find('/');
    pool.name = text.substr(0, slash);
    if (slash != std::string_view::npos) pool.space = text.substr(slash + 1);
    return pool;
}

ImageSpec ImageSpec::stored(std::string_view text) {
    // A name may end with a slash.
    const auto slash = text.substr(0, text.size() - 1).rfind('/');
    if (slash == std::string_view::npos) return parse(text);
    return {PoolSpec::stored(text.substr(0, slash)), std::string(text.substr(slash + 1))};
}

std::string remedy_for_format_1(const ImageSpec& image) {
    return fmt::format(
        "With its guest off, convert it: `rbd migration prepare --image-format 2 {0} {0}`, `rbd "
        "migration execute {0}` and `rbd migration commit {0}`.",
        shell_word(image.path()));
}

std::string ImageSpec::path() const { return pool_path(pool) + "/" + name; }

std::string to_string(const PoolSpec& pool) {
    if (pool.cluster == default_cluster && pool.name.find(cluster_separator) == std::string::npos) {
        return pool_path(pool);
    }
    return fmt::format("{}{}{}", pool.cluster, cluster_separator, pool_path(pool));
}

std::string to_string(const ImageSpec& image) {
    return image.name.empty() ? "" : to_string(image.pool) + "/" + image.name;
}

const Snapshot* ImageInfo::snapshot(SnapshotId id) const {
    const auto found = std::ranges::find(snapshots, id, &Snapshot::id);
    return found == snapshots.end() ? nullptr : &*found;
}

const Snapshot* ImageInfo::snapshot_named(std::string_view wanted) const {
    const auto found = std::ranges::find(snapshots, wanted, &Snapshot::name);
    return found == snapshots.end() ? nullptr : &*found;
}

MoveNames::MoveNames(std::string_view move) : prefix_(fmt::format("{}{}-", own_prefix, move)) {}

std::string MoveNames::staging() const { return prefix_ + "staging"; }

std::string MoveNames::placeholder() const { return prefix_ + "placeholder"; }

std::string MoveNames::fenced() const { return prefix_ + "source"; }

std::string MoveNames::retired(std::string_view source) const {
    return fmt::format("{}.{}source", source, prefix_);
}

std::string MoveNames::overlay(int attempt) const {
    return fmt::format("{}overlay-{}", prefix_, attempt);
}

std::string MoveNames::fallback_snapshot() const { return prefix_ + "work-1"; }

std::string MoveNames::set_aside(std::string_view snapshot) const {
    return fmt::format("{}aside-{}", prefix_, snapshot);
}

bool MoveNames::owns_snapshot(std::string_view name) const { return name.starts_with(prefix_); }

std::string MoveNames::spent(std::string_view overlay) { return fmt::format("{}-spent", overlay); }

bool MoveNames::is_overlay(std::string_view name) {
    const auto move = move_of(name);
    return move && name.starts_with(MoveNames(*move).prefix_ + "overlay-");
}

bool MoveNames::is_source(std::string_view name) {
    return move_of(name) && name.ends_with("-source");
}

std::optional<std::string> MoveNames::move_of(std::string_view name) {
    const auto start = name.rfind(own_prefix);
    if (start == std::string_view::npos) return std::nullopt;
    const auto rest = name.substr(start + own_prefix.size());
    const std::string move(rest.substr(0, rest.find_first_not_of("0123456789abcdef")));
    if (move.empty()) return std::nullopt;
    const MoveNames names(move);
    const auto digits = name.find_last_of("0123456789") + 1;
    const auto stem = name.substr(0, name.substr(0, digits).find_last_not_of("0123456789") + 1);
    // `first` is the name with its last number replaced by 1.
    const auto first = fmt::format("{}1{}", stem, name.substr(digits));
    // A move of level 1 numbered its work snapshots, and the snapshots of a mirror.
    const bool ours = name == names.staging() || name == names.placeholder() ||
                      name == names.fenced() || name.ends_with(names.retired("")) ||
                      first == names.overlay(1) || first == spent(names.overlay(1)) ||
                      first == names.fallback_snapshot() || first == names.prefix_ + "mirror-1";
    return ours ? std::optional(move) : std::nullopt;
}

std::string fingerprint(const ImageInfo& image, const MoveNames& names) {
    std::string facts = fmt::format(
        "{} {} {} {} {} {} {} {} {} {} {};", image.size, image.layout.features,
        image.settings.snapshot_limit.value_or(UINT64_MAX),
        image.parent ? image.parent->image.id : "", image.parent_overlap, image.valid_fast_diff,
        image.trashed, image.grouped, image.mirrored, image.migrating, image.journaled);
    for (const auto& snapshot : image.snapshots) {
        if (names.owns_snapshot(snapshot.name)) continue;
        facts += fmt::format("{} {} {} {}:{};", snapshot.id, snapshot.size, snapshot.is_protected,
                             snapshot.name.size(), snapshot.name);
    }
    for (const auto& [key, value] : image.settings.meta) {
        facts += fmt::format("{}:{}={}:{};", key.size(), key, value.size(), value);
    }
    const auto hash = XXH3_128bits(facts.data(), facts.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace poolshift
