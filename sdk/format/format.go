// Package format says what a format of row changes must do. Each is a package
// beneath this one, and each gives back exactly the changes that it was given.
//
// Notices, and the pieces of a change that overflows, are always canal-json.
package format

import (
	"context"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Input is a change, and what is known of its record.
type Input struct {
	Change *change.Change
	// Images are those of Change. Stub is given none.
	Images *change.Images
	// Key is the record key that topic.AppendKey makes.
	Key []byte
	// Topic is the data topic, whose rows are spread over that many Partitions.
	Topic      string
	Partitions int32
	// Built is the present time.
	Built change.Micros
}

// Record is a record for the data topic.
type Record struct {
	// GSN is that of the first change in it. Zero marks a companion, which holds no
	// change and is only there because the format's own readers expect it.
	GSN uint64
	// A nil Key or Value is null.
	Key, Value []byte
	// Details becomes the header topic.HeaderDetails, unless it is empty.
	Details []byte
	Headers []Header
	// Partition holds if it is Placed. Otherwise the hash of Input.Key decides.
	Placed    bool
	Partition int32
}

// Header is a header of the format's own.
type Header struct {
	Key   string
	Value []byte
}

// Encoder makes records, which are valid until its next call. One goroutine may use it.
type Encoder interface {
	// Encode returns the records of a row change.
	Encode(ctx context.Context, in *Input) ([]Record, error)
	// Stub returns those that stand in for a change which is too large for its topic.
	// overflow is the header of that name. A stock reader must not take them for a row.
	Stub(ctx context.Context, in *Input, overflow []byte) ([]Record, error)
}

// KeyChangeEncoder is an Encoder that treats the halves of a key change together.
// It is still given them one at a time if either overflows.
type KeyChangeEncoder interface {
	EncodeKeyChange(ctx context.Context, deleted, inserted *Input) ([]Record, error)
}

// NoticeEncoder is an Encoder whose readers expect notices in the data topic too.
type NoticeEncoder interface {
	// EncodeNotice returns companions, or none.
	EncodeNotice(in *Input) []Record
}

// Message is a record of a row change, with the table that its header names.
type Message struct {
	Value, Details []byte
	Table          *change.Table
}

// Changes is room for the changes of one record: one, or both halves of a key change.
type Changes [2]change.Change

// Decoder reads what its format's Encoder writes. One goroutine may use it.
type Decoder interface {
	// Read fills the first n of into, and keeps no reference to the message.
	Read(into *Changes, m *Message) (n int, err error)
}
