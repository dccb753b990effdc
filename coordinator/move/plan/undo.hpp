#pragma once

// An undo is a move whose copy begins as the source that an earlier move retired.

#include "coordinator/records/batch.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Returns the request that undoes a complete move, with the options of `how`.
MoveRequest undo_request(MoveRequest how, const BatchEntry& done, const RetiredIndex& retired);

/// Throws if the move or batch `id` is a reconnect, or if a workflow asked for it and `undo` would
/// not update that workflow's records.
void require_undoable(const std::string& id, const MoveRequest& done, const MoveRequest& undo);
void require_undoable(const MoveRecord& done, const MoveRequest& undo);

// The next two throw `cannot-undo` if the retired source cannot be reused.

/// Returns the record of the retired source that the request goes back to.
Retired undone_by(const MoveRequest& request, const RetiredIndex& retired);
/// Inspects the retired source, which must be as poolshift left it and able to take the changes.
ImageInfo reusable(const Retired& undone, const MoveRequest& request, const ImageRef& volume,
                   const ImageInfo& present, ImageReader& storage);
Problem cannot_undo(const MoveRequest& request, std::string_view why,
                    const std::string& data_pool = {});

}  // namespace poolshift
