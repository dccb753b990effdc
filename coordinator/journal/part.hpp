#pragma once

namespace poolshift {

struct JournalState;

/// A part keeps one kind of record in the journal, for any number of threads. All parts share one
/// lock and hold it while they run a callback, so what the callback reads of any part stays true.
struct JournalPart {
    JournalState& state;
};

}  // namespace poolshift
