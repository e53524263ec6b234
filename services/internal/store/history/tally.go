package history

import (
	"strings"
)

// IdentityHash and ContentHash are expressions over the view `history` whose
// sums equal those of topic.Tally.
var (
	IdentityHash = hashOf("epoch", "gsn")
	ContentHash  = hashOf("epoch", "gsn", "uow", "toUnixTimestamp64Micro(time)", "toUnixTimestamp64Micro(commit_time)",
		"toInt8(op) + 256 * key_change", hashOf("table_version", "xxh3(shard_database)", "xxh3(shard_table)"),
		"xxh3(key)", "xxh3(before)", "xxh3(after)", "xxh3(exact)", "xxh3(statement)")
)

// hashOf hashes numbers as eight little-endian bytes each.
func hashOf(numbers ...string) string {
	for i, number := range numbers {
		numbers[i] = "reinterpretAsFixedString(toUInt64(" + number + "))"
	}
	return "xxh3(concat(" + strings.Join(numbers, ", ") + "))"
}
