#pragma once

// Which image has a guest's last writes, once its QEMU is gone. This does no I/O.
//
// Anyone may resume a guest at any moment, so QEMU may have switched images whenever the claim
// allows that, and the guest may have written on either side of it. Only object versions and
// content settle that. The times of writes can raise a doubt, and show where to look.

#include <map>
#include <string_view>
#include <variant>

#include "poolshift/cutover/claim.hpp"

namespace poolshift {

enum class Question {
    /// Has the overlay other versions than at the commit point?
    overlay_changed,
    /// Does the destination differ anywhere from the disk that the guest was on?
    disks_differ,
    /// Does it differ in an object that was written to after that disk last was?
    later_writes_differ,
    /// Does anything show that nobody has pivoted? QEMU's lock on the source does, since a pivot
    /// closes the source.
    shown_unpivoted,
    /// Was the source written to, below the overlay's data, after the overlay last was?
    source_is_later,
    /// Does the overlay hold anything that differs from the source?
    overlay_is_ahead,
};
using Answers = std::map<Question, bool>;

/// Each image may have writes that the other lacks, so an operator has to choose.
struct Doubt {
    std::string_view why{};
    bool operator==(const Doubt&) const = default;
};

/// `DataIn::overlay` is the source with the overlay merged into it. A question is to be answered,
/// and the verdict asked for again.
using Verdict = std::variant<DataIn, Question, Doubt>;

Verdict verdict_on(const Claim& claim, const Answers& answers);

}  // namespace poolshift
