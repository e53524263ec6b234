package avro

import (
	"context"
	"encoding/binary"
	"encoding/hex"

	hamba "github.com/hamba/avro/v2"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	confluentMagic    = "\x00"
	singleObjectMagic = "\xC3\x01"

	// KeyPrefix begins the key of every Avro schema in the schemas topic.
	KeyPrefix = "avro/"
	// SchemaFormat is the format header of those records.
	SchemaFormat = "avro-schema/1"
)

// Publish puts a schema of a data topic where readers will find it, and returns the
// bytes that begin its records. It may be given a schema more than once.
type Publish func(ctx context.Context, topic string, s *Schema) (frame []byte, err error)

// ConfluentFrame returns the frame of a schema that has this id in a registry.
func ConfluentFrame(id uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte(confluentMagic), id)
}

// SingleObjectFrame returns the frame that names the schema by its fingerprint.
func (s *Schema) SingleObjectFrame() []byte {
	return append([]byte(singleObjectMagic), s.Fingerprint[:]...)
}

// Key returns the schema's key in the schemas topic.
func (s *Schema) Key() string { return KeyPrefix + hex.EncodeToString(s.Fingerprint[:]) }

// layout is what the records of one version of a table have in common.
type layout struct {
	columns []column
	// head is the fields before op.
	head []byte
	// frame is nil until it is needed.
	frame []byte
}

func newLayout(t *change.Table) *layout {
	const onlySymbol, notAbsent = 0, 1
	w := hamba.NewWriter(nil, 0)
	w.WriteInt(onlySymbol)
	for range t.Columns {
		w.WriteInt(notAbsent)
	}
	w.WriteString(t.Shard.Database)
	w.WriteString(t.Shard.Table)
	return &layout{columns: columnsOf(t), head: w.Buffer()}
}
