#pragma once

#include "coordinator/journal/journal.hpp"

namespace poolshift {

/// Delivers the journal's notices in order, each at least once. For one thread.
class Webhook {
public:
    Webhook(Journal& journal, Clock& clock) : journal_(journal), clock_(clock) {}

    /// Call twice a second. It waits longer after each failure.
    void deliver(const std::string& url);

private:
    Journal& journal_;
    Clock& clock_;
    Millis rest_{};
    Time next_try_{};
};

}  // namespace poolshift
