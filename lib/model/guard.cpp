#include "poolshift/model/guard.hpp"

#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_FORMAT(GuardEntry, "guard-entry");
POOLSHIFT_FORMAT(GuardList, "guard-list");
POOLSHIFT_CODEC(StartReply);
POOLSHIFT_CODEC(StartRequest);

namespace {

template <class Value>
std::optional<Value> read_line(std::string_view file, std::size_t inside) {
    const auto before = file.rfind('\n', inside);
    const auto start = before == std::string_view::npos ? 0 : before + 1;
    try {
        return decode<Value>(file.substr(start, file.find('\n', start) - start));
    } catch (const Error&) {
        return std::nullopt;
    }
}

}  // namespace

std::string format_guard_file(const GuardList& list) {
    std::string file = encode(GuardList{list.clusters, {}}) + "\n";
    for (const auto& entry : list.entries) file += encode(entry) + "\n";
    return file;
}

std::optional<GuardEntry> find_in_guard_file(std::string_view file, const DiskSource& source) {
    // The needle is the path in JSON, without the opening quote: a cluster's name may precede it.
    const std::string needle = json::Value(source.path)
                                   .dump(-1, ' ', false, json::Value::error_handler_t::replace)
                                   .substr(1);
    for (auto at = file.find(needle); at != std::string_view::npos;
         at = file.find(needle, at + 1)) {
        auto entry = read_line<GuardEntry>(file, at);
        if (!entry || entry->image.path() != source.path) continue;
        const auto header = read_line<GuardList>(file, 0).value_or(GuardList{});
        // A disk whose cluster is not known is refused too: it may well be the stale image.
        const auto cluster =
            header.clusters.empty() ? std::nullopt : cluster_of(source.monitors, header.clusters);
        if (!cluster || cluster == entry->image.pool.cluster) return entry;
    }
    return std::nullopt;
}

}  // namespace poolshift
