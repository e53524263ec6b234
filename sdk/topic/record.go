package topic

import (
	"crypto/sha256"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Headers of the records that Tidemark writes.
const (
	// HeaderFormat names the value's format and its version. Every record has it.
	HeaderFormat = "tidemark.format"
	// HeaderID is a change's identity, as source/epoch/gsn.
	HeaderID = "tidemark.id"
	// HeaderTable is the version of a row change's table definition.
	HeaderTable = "tidemark.table"
	// HeaderDetails has, as JSON, what a drop-in format's value has no room for.
	HeaderDetails = "tidemark.details"
	// HeaderOverflow marks a stub, and is an Overflow as JSON.
	HeaderOverflow = "tidemark.overflow"
)

// CompanionFormat is the format of a record that holds no change, and is there for
// the readers of a drop-in format: a tombstone, or a copy of a notice. Its HeaderID
// is that of the change which it accompanies.
const CompanionFormat = "companion/1"

// Header returns the value of a record's header, or nil.
func Header(r *kgo.Record, key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// AppendID appends the value of HeaderID.
func AppendID(dst []byte, id change.ID) []byte {
	dst = jsontext.AppendUint(append(append(dst, id.Source...), '/'), id.Epoch)
	return jsontext.AppendUint(append(dst, '/'), id.GSN)
}

// KeyPrefix returns what the keys of a table's records from a source begin with.
func KeyPrefix(source string, t *change.Table) []byte {
	prefix := jsontext.AppendString([]byte{'['}, []byte(source))
	prefix = jsontext.AppendString(append(prefix, ','), []byte(t.Shard.Database))
	return jsontext.AppendString(append(prefix, ','), []byte(t.Shard.Table))
}

// longestKey is passed only where MySQL indexes a prefix of a long value.
const longestKey = 20 << 10

// AppendKey appends a record's key: a JSON array of the source, the physical
// database, the physical table and the values in key, which is change.Images.Key.
// Column names are left out so that renaming one does not move rows to other partitions.
func AppendKey(dst, prefix, key []byte) []byte {
	dst = append(dst, prefix...)
	switch {
	case len(key) == 0:
		return append(dst, ']')
	case len(key) > longestKey:
		return fmt.Appendf(dst, `,{"sha256":"%x"}]`, sha256.Sum256(key))
	default:
		return append(append(dst, ','), key[1:]...)
	}
}
