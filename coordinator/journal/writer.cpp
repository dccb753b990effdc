#include "coordinator/journal/writer.hpp"

#include <fmt/core.h>

#include <charconv>

namespace poolshift {
namespace {

Epoch epoch_in(const std::string& revision) {
    Epoch epoch = 0;
    std::from_chars(revision.data(), revision.data() + revision.size(), epoch);
    return epoch;
}

Error deposed() { return {code::not_leader, "this coordinator no longer leads", "Ask again."}; }

}  // namespace

std::string rados_name(JournalObject object) {
    return fmt::format("poolshift.{}", name_of(object));
}

std::string key::newest_first(const std::string& prefix, std::string id) {
    constexpr std::string_view digits = "0123456789abcdef";
    for (char& letter : id) {
        if (const auto value = digits.find(letter); value != std::string_view::npos)
            letter = digits[digits.size() - 1 - value];
    }
    return prefix + id;
}

std::optional<std::string> read_record(Store& store, JournalObject object, const std::string& key) {
    return store.get(rados_name(object), key);
}

void for_each_record(Store& store, JournalObject object, const std::string& prefix,
                     const OnRecord& visit, std::string after, std::size_t page) {
    for (;;) {
        const auto entries = store.list(rados_name(object), prefix, after, page);
        for (const auto& [key, text] : entries) {
            try {
                if (key != Store::revision_key && !visit(key, text)) return;
            } catch (const Error& error) {
                if (!needs_operator(error)) throw;
                throw Error(
                    {error.code()},
                    fmt::format("the record {} in {}: {}", key, rados_name(object), error.what()),
                    error.problem().remedy);
            }
        }
        if (entries.size() < page) return;
        after = entries.rbegin()->first;
    }
}

JournalWriter::JournalWriter(Store& store, Epoch at_least) : store_(store) {
    for (const auto object : journal_objects) {
        const auto& revision = revisions_[object] =
            read_record(store, object, Store::revision_key).value_or("");
        if (object == JournalObject::journal) epoch_ = std::max(epoch_in(revision) + 1, at_least);
        if (epoch_in(revision) >= epoch_) throw deposed();
        commit(object, {});
    }
}

void JournalWriter::require_open() const {
    if (!open_) throw deposed();
}

void JournalWriter::commit(JournalObject object, Writes writes) {
    require_open();
    const auto next = fmt::format("{}:{}", epoch_, ++writes_);
    try {
        if (!store_.commit(rados_name(object), {revisions_[object], next, std::move(writes.set),
                                                std::move(writes.erase)}))
            throw deposed();
    } catch (const Error& error) {
        close();
        throw Error(code::not_leader, error.what(), error.problem().remedy, Outcome::unknown);
    }
    revisions_[object] = next;
}

}  // namespace poolshift
