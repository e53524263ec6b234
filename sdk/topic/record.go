package topic

import (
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
)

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

// KeyPrefix returns what the keys of a table's records begin with.
func KeyPrefix(t *change.Table) []byte {
	prefix := jsontext.AppendString([]byte{'['}, []byte(t.Shard.Database))
	return jsontext.AppendString(append(prefix, ','), []byte(t.Shard.Table))
}

// AppendKey appends a record's key: a JSON array of the physical database, the
// physical table and the primary key's values. Column names are left out so
// that renaming one does not move rows to other partitions.
func AppendKey(dst, prefix []byte, images *change.Images) []byte {
	dst = append(dst, prefix...)
	if len(images.Key) == 0 {
		return append(dst, ']')
	}
	return append(append(dst, ','), images.Key[1:]...)
}
