#pragma once

#include "coordinator/journal/notices.hpp"

namespace poolshift {

/// Delivers the journal's notices in order, each at least once. Only one thread may use it.
class Webhook {
public:
    Webhook(Notices& notices, Clock& clock) : notices_(notices), clock_(clock) {}

    /// Call this twice a second. The wait before a retry grows with each failure.
    void deliver(const std::string& url);

private:
    Notices& notices_;
    Clock& clock_;
    Millis rest_{};
    Time next_try_{};
};

}  // namespace poolshift
