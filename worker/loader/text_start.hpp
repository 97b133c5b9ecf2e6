// What lines and CSV have in common: where their text begins.
#pragma once

#include "worker/loader/byte_stream.hpp"

namespace trun::loader {

/// Refuses a file that is not text with LF or CRLF line ends. Returns the size of its BOM. `head`
/// is its first bytes.
[[nodiscard]] std::uint64_t start_of_text(const DataFile& file, std::string_view head);
/// Does the same, and moves past the BOM and that many lines.
void skip_to_text(ByteStream& bytes, std::uint64_t lines);

[[noreturn]] void fail_for_bare_return(const DataFile& file, std::uint64_t offset);

}  // namespace trun::loader
