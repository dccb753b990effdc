#pragma once

#include "coordinator/records/move_record.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift {

/// The move's claim, of whichever attempt: a record from a backup may not know the last.
///
/// Anyone who may write to the source's pool can write a claim. So this throws `bad-record` for one
/// that names other images than the journal does.
std::optional<StoredClaim> claim_of(Storage& storage, const MoveRecord& move);

Error cutover_not_ended(const std::string& move);
/// Throws unless the move's overlay may go. Whoever closed the claim has seen to that. Unless they
/// are `vouched_for` like this, the overlay's writes must all be found in the source.
void require_spent(Storage& storage, const MoveRecord& move, const std::optional<Claim>& claim,
                   bool vouched_for);

}  // namespace poolshift
