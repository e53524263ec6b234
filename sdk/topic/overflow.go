package topic

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
)

// PieceFormat is the format of the records in an overflow topic.
const PieceFormat = "overflow-piece/1"

// Overflow says where the value of a record that was too large for its topic is.
// The value is that of the pieces, joined in order. They are the records in the
// range that have the stub's HeaderID, and all but the last have the same size.
type Overflow struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"firstOffset"`
	LastOffset  int64  `json:"lastOffset"`
	Pieces      int64  `json:"pieces"`
	// Bytes and XXH3 are the value's length, and its XXH3-64 as Checksum spells it.
	Bytes int64  `json:"bytes"`
	XXH3  string `json:"xxh3"`
}

// Checksum spells a hash for Overflow.
func Checksum(hash uint64) string { return fmt.Sprintf("%016x", hash) }

// JSON returns the value of HeaderOverflow.
func (o Overflow) JSON() []byte {
	text, _ := json.Marshal(o) // strings and numbers always encode
	return text
}

// ParseOverflow reads HeaderOverflow, which must point into the namespace.
func (n Namespace) ParseOverflow(header []byte) (Overflow, error) {
	const longestTopicName = 249
	var o Overflow
	if err := json.Unmarshal(header, &o); err != nil {
		return o, fmt.Errorf("the header %s is damaged: %w", HeaderOverflow, err)
	}
	if database := strings.TrimPrefix(o.Topic, n.Overflow("")+"."); len(o.Topic) > longestTopicName || o.Topic != n.Overflow(database) && o.Topic != n.Overflow("") {
		return o, fmt.Errorf("the header %s names %.80q, which is not an overflow topic of the namespace %s", HeaderOverflow, o.Topic, n)
	}
	if o.Partition < 0 || o.FirstOffset < 0 || o.LastOffset < o.FirstOffset || o.LastOffset == math.MaxInt64 ||
		o.Pieces < 1 || o.Pieces-1 > o.LastOffset-o.FirstOffset || o.Bytes < o.Pieces {
		return o, fmt.Errorf("the header %s is damaged: its numbers contradict each other", HeaderOverflow)
	}
	return o, nil
}
