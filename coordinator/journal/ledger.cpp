#include "coordinator/journal/ledger.hpp"

#include <fmt/core.h>

#include <charconv>

namespace poolshift {
namespace {

std::string object_of(Book book) { return fmt::format("poolshift.{}", name_of(book)); }

Epoch epoch_in(const std::string& revision) {
    Epoch epoch = 0;
    std::from_chars(revision.data(), revision.data() + revision.size(), epoch);
    return epoch;
}

Error deposed() { return {code::not_leader, "this coordinator no longer leads", "Ask again."}; }

}  // namespace

std::string key::newest_first(const std::string& prefix, std::string id) {
    constexpr std::string_view digits = "0123456789abcdef";
    for (char& letter : id) {
        if (const auto value = digits.find(letter); value != std::string_view::npos)
            letter = digits[digits.size() - 1 - value];
    }
    return prefix + id;
}

std::optional<std::string> read_record(Store& store, Book book, const std::string& key) {
    return store.get(object_of(book), key);
}

void for_each_record(Store& store, Book book, const std::string& prefix, const OnRecord& visit,
                     std::string after, std::size_t page) {
    for (;;) {
        const auto entries = store.list(object_of(book), prefix, after, page);
        for (const auto& [key, text] : entries) {
            try {
                if (key != Store::revision_key && !visit(key, text)) return;
            } catch (const Error& error) {
                if (!needs_operator(error)) throw;
                throw Error(
                    error.code(),
                    fmt::format("the record {} in {}: {}", key, object_of(book), error.what()),
                    error.problem().remedy);
            }
        }
        if (entries.size() < page) return;
        after = entries.rbegin()->first;
    }
}

Ledger::Ledger(Store& store, Epoch at_least) : store_(store) {
    for (const auto book : all_books) {
        const auto& revision = revisions_[book] =
            read_record(store, book, Store::revision_key).value_or("");
        if (book == Book::journal) epoch_ = std::max(epoch_in(revision) + 1, at_least);
        if (epoch_in(revision) >= epoch_) throw deposed();
        commit(book, {});
    }
}

void Ledger::require_open() const {
    if (!open_) throw deposed();
}

void Ledger::commit(Book book, Writes writes) {
    require_open();
    const auto next = fmt::format("{}:{}", epoch_, ++writes_);
    try {
        if (!store_.commit(object_of(book), {revisions_[book], next, std::move(writes.set),
                                             std::move(writes.erase)}))
            throw deposed();
    } catch (const Error& error) {
        close();
        throw Error(code::not_leader, error.what(), error.problem().remedy, Outcome::unknown);
    }
    revisions_[book] = next;
}

}  // namespace poolshift
