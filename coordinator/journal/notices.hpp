#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/journal/records.hpp"

namespace poolshift {

/// Keeps the notices that the webhook has yet to get.
struct Notices : JournalPart {
    /// Sets whether a move or batch that comes to rest leaves a notice.
    void enable(bool enabled);
    std::size_t count() const;
    /// Returns the oldest notice with its name.
    std::optional<std::pair<std::string, Notice>> oldest() const;
    void erase(const std::string& name);
};

}  // namespace poolshift
