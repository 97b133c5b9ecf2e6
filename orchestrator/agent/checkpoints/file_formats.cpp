#include "orchestrator/agent/checkpoints/file_formats.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace trun {
namespace {

using FileState = SeenFile::State;

// A larger index or pickle is not looked into.
constexpr std::uint64_t part_bytes_max = std::uint64_t{64} << 20;

std::string read_part(int file, std::uint64_t offset, std::uint64_t size) {
  std::string bytes(std::min(size, part_bytes_max), '\0');
  const ssize_t count = ::pread(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

/// Reads a little-endian number. Bytes past the end count as 0.
std::uint64_t number_at(std::string_view bytes, std::size_t offset, std::size_t size) {
  std::uint64_t number = 0;
  if (offset < bytes.size())
    std::memcpy(&number, &bytes[offset], std::min(size, bytes.size() - offset));
  return number;
}

/// Returns a zip file's index, or nothing if its end is missing. The offsets are the format's.
std::optional<std::string> read_zip_index(int file, std::uint64_t size) {
  constexpr std::uint64_t end_bytes_max = 65535 + 22 + 20 + 56;
  const std::string tail = read_part(file, size - std::min(size, end_bytes_max), end_bytes_max);
  const std::size_t end = tail.rfind("PK\x05\x06");
  if (end == std::string::npos || end + 22 + number_at(tail, end + 20, 2) != tail.size()) {
    return std::nullopt;
  }
  if (end >= 76 && tail.compare(end - 76, 4, "PK\x06\x06") == 0) {
    return read_part(file, number_at(tail, end - 76 + 48, 8), number_at(tail, end - 76 + 40, 8));
  }
  return read_part(file, number_at(tail, end + 16, 4), number_at(tail, end + 12, 4));
}

/// Returns the length of a pickle's instruction, for those that a storage's record is made of.
std::size_t instruction_bytes(std::string_view pickle, std::size_t at) {
  const auto code = static_cast<char>(number_at(pickle, at, 1));
  if (code == '\x94') return 1;
  if (code == 'q' || code == 'h' || code == 'K') return 2;
  if (code == 'M') return 3;
  if (code == 'r' || code == 'j' || code == 'J') return 5;
  if (code == '\x8a' || code == '\x8c') return 2 + number_at(pickle, at + 1, 1);
  return code == 'X' ? 5 + number_at(pickle, at + 1, 4) : 0;
}

/// A storage's record is a tuple that ends with its key, its device and its length, and is
/// followed by the instruction for a persistent id. Keys count up from 0.
bool names_storage(std::string_view pickle, std::size_t key) {
  const std::string digits = std::to_string(key);
  const std::string length(1, static_cast<char>(digits.size()));
  const std::array spellings{"X" + length + std::string(3, '\0') + digits,
                             "\x8c" + length + digits};
  for (const std::string& text : spellings) {
    for (std::size_t found = pickle.find(text); found != std::string_view::npos;
         found = pickle.find(text, found + 1)) {
      std::size_t at = found;
      for (int step = 0; step < 5; ++step) at += instruction_bytes(pickle, at);
      if (number_at(pickle, at, 1) != 't') continue;
      if (number_at(pickle, at + 1 + instruction_bytes(pickle, at + 1), 1) == 'Q') return true;
    }
  }
  return false;
}

// An exception in torch.save still ends the zip file properly, but without its last tensors.
FileState judge_zip(int file, const FileEntry& entry) {
  const std::optional<std::string> index = read_zip_index(file, entry.size);
  if (!index) return FileState::torn;
  constexpr std::size_t header_bytes = 46;
  std::optional<std::string> pickle;
  std::size_t storages = 0;
  bool is_torch = false;
  for (std::size_t at = 0; at + header_bytes <= index->size();) {
    const std::size_t name_bytes = number_at(*index, at + 28, 2);
    const std::string_view name = std::string_view(*index).substr(at + header_bytes, name_bytes);
    const std::vector<std::string_view> parts = split(name, '/');
    if (parts.size() == 3 && parts[1] == "data") ++storages;
    is_torch = is_torch || name.ends_with("/.data/serialization_id");
    if (parts.size() == 2 && parts[1] == "data.pkl") {
      const std::uint64_t start = number_at(*index, at + 42, 4);
      const std::string local = read_part(file, start, 30);
      pickle = read_part(file, start + 30 + number_at(local, 26, 2) + number_at(local, 28, 2),
                         number_at(*index, at + 20, 4));
    }
    at += header_bytes + name_bytes + number_at(*index, at + 30, 2) + number_at(*index, at + 32, 2);
  }
  if (!pickle) return is_torch ? FileState::torn : FileState::closed;
  return names_storage(*pickle, storages) ? FileState::torn : FileState::torch_file;
}

FileState judge_safetensors(int file, const FileEntry& entry) {
  const std::uint64_t header_bytes = number_at(read_part(file, 0, 8), 0, 8);
  if (header_bytes > part_bytes_max) return FileState::closed;
  const auto header = nlohmann::json::parse(read_part(file, 8, header_bytes), nullptr, false);
  if (!header.is_object()) return FileState::torn;
  const nlohmann::json::json_pointer end_of_data("/data_offsets/1");
  for (const nlohmann::json& tensor : header) {
    if (tensor.contains(end_of_data) && tensor.at(end_of_data).is_number_unsigned() &&
        8 + header_bytes + tensor.at(end_of_data).get<std::uint64_t>() > entry.size) {
      return FileState::torn;
    }
  }
  return FileState::closed;
}

}  // namespace

SeenFile::State judge_format(int file, const FileEntry& entry) {
  const std::string& path = entry.path;
  if (entry.size == 0) {
    const bool is_torch =
        path.ends_with(".pt") || path.ends_with(".pth") || path.ends_with(".ckpt");
    return is_torch || path.ends_with(".safetensors") ? FileState::torn : FileState::closed;
  }
  // A shard of a distributed checkpoint holds several zip files, and has a marker instead.
  if (path.ends_with(".distcp")) return FileState::closed;
  if (read_part(file, 0, 4) == "PK\x03\x04") return judge_zip(file, entry);
  return path.ends_with(".safetensors") ? judge_safetensors(file, entry) : FileState::closed;
}

}  // namespace trun
