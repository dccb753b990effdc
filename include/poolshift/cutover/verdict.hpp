#pragma once

// The verdict says which image has a guest's last writes, once its QEMU is gone. It does no I/O.
//
// Anyone may resume a guest at any moment. So QEMU may have switched images whenever the claim
// allows a switch, and the guest may have written to either image. Only object versions and content
// settle which. The times of writes can raise a doubt, and show where to look.

#include <map>
#include <string_view>
#include <variant>

#include "poolshift/cutover/claim.hpp"

namespace poolshift {

enum class Question {
    /// Have the overlay's object versions changed since the commit point?
    overlay_changed,
    /// Have the source's changed since the destination was proved?
    source_changed,
    /// Does the destination differ anywhere from the disk that the guest was on?
    disks_differ,
    /// Does the destination differ in an object written after the last write to the guest's disk?
    later_writes_differ,
    /// Does anything show that nobody has pivoted? During a copy, QEMU's lock on the source does,
    /// since a pivot closes the source.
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

/// `DataIn::overlay` means the source with the overlay merged into it. If the verdict is a
/// question, the caller answers it and asks again.
using Verdict = std::variant<DataIn, Question, Doubt>;

Verdict verdict_on(const Claim& claim, const Answers& answers);

}  // namespace poolshift
