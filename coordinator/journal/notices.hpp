#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/journal/records.hpp"

namespace poolshift {

/// What the webhook has yet to get.
struct Notices : JournalPart {
    /// Whether a move or batch that comes to rest leaves one.
    void enable(bool enabled);
    std::size_t count() const;
    /// With its name.
    std::optional<std::pair<std::string, Notice>> oldest() const;
    void erase(const std::string& name);
};

}  // namespace poolshift
