// Recognises titles and comments above the header of a CSV file.
#pragma once

#include "worker/loader/csv_dialect.hpp"

namespace trun::loader {

/// Returns how many lines of `text` seem to come before the true header. The last row of `text` may
/// be cut short.
[[nodiscard]] std::size_t lines_above_header(std::string_view text, CsvDialect dialect);

}  // namespace trun::loader
