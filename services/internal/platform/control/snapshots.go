package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// The limits of one request. The first fits Kafka's default for a record.
const (
	MaxRequestBytes = 512 << 10
	MaxRequestRows  = 5000
)

// SnapshotRequest is a request that capture has yet to delete.
type SnapshotRequest struct {
	*tidemarkv1.SnapshotRequest
	// Ticket tells it from an earlier request with the same id.
	Ticket string
}

func snapshotKey(source, id string) string { return Key(source, KindSnapshot+"/"+id) }

// Ask stores a request, and gives it an id if it has none. An id that is sent
// again before capture has deleted it is the same request, and gets no second answer.
func Ask(ctx context.Context, client *kgo.Client, namespace topic.Namespace, source string, r *tidemarkv1.SnapshotRequest) error {
	r.Id, r.Requested = cmp.Or(r.GetId(), rand.Text()), cmp.Or(r.GetRequested(), time.Now().UnixMicro())
	if size := proto.Size(r); size > MaxRequestBytes || len(r.GetRows()) > MaxRequestRows {
		return fmt.Errorf("a request to capture has %d bytes and %d rows, and may have %d and %d", size, len(r.GetRows()), MaxRequestBytes, MaxRequestRows)
	}
	record, err := topic.MessageRecord(namespace.Control(), snapshotKey(source, r.GetId()), r)
	if err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return fmt.Errorf("write to %s: %w", record.Topic, err)
	}
	return nil
}

// Deletion returns the record that removes a request.
func (r SnapshotRequest) Deletion(namespace topic.Namespace, source string) *kgo.Record {
	return &kgo.Record{Topic: namespace.Control(), Key: []byte(snapshotKey(source, r.GetId()))}
}
