#pragma once

namespace poolshift {

struct JournalState;

/// One kind of record in the journal. Each is for any number of threads. All share one lock, which
/// is held during a function that they are given, so what it reads of any of them stays true.
struct JournalPart {
    JournalState& state;
};

}  // namespace poolshift
