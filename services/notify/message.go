package notify

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/zeebo/xxh3"
)

// envelopeBytes is more than a message has beside its changes.
const envelopeBytes = 256

// message is one batch as a receiver gets it.
type message struct {
	id string
	// body is one line of JSON, with its line feed.
	body []byte
}

// newMessage gives equal ids to equal batches of a subscription, and to no others.
// One without changes is a probe.
func newMessage(subscription string, items []item, redelivery bool) message {
	size, identities := envelopeBytes, fmt.Appendf(nil, "%s %t ", subscription, redelivery)
	for i := range items {
		it := &items[i]
		size += len(it.json) + len(",")
		identities = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(append(identities, it.id.Source...), it.id.Epoch), it.id.GSN)
	}
	if len(items) == 0 {
		identities = append(identities, rand.Text()...)
	}
	id := fmt.Sprintf("msg_%x", xxh3.Hash128(identities).Bytes())
	// A subscription's name has nothing to escape.
	body := fmt.Appendf(make([]byte, 0, size), `{"type":"tidemark.changes","version":1,"id":"%s","subscription":"%s",`, id, subscription)
	if redelivery {
		body = append(body, `"redelivery":true,`...)
	}
	body = append(body, `"changes":[`...)
	for i := range items {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, items[i].json...)
	}
	return message{id, append(body, "]}\n"...)}
}

// firstBatch returns how many of some items fit one message. It is never none.
func (s *Subscription) firstBatch(items []item) int {
	size := envelopeBytes
	for i := range items {
		if size += len(items[i].json) + len(","); i > 0 && (i == s.BatchSize || size > s.BatchBytes) {
			return i
		}
	}
	return len(items)
}
