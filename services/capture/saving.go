package capture

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// unsaved is what the batches of the open transaction have learned about tables.
type unsaved struct {
	shapes    []*tidemarkv1.Shape
	allShapes bool
}

func (u *unsaved) add(b *ingest.Batch) {
	if b.AllShapes {
		u.shapes, u.allShapes = nil, true
	}
	u.shapes = append(u.shapes, b.Shapes...)
}

// saveState writes the records that an entry's checkpoint points at.
func (p *publisher) saveState(ctx context.Context, entry *tidemarkv1.LedgerEntry) error {
	entry.Shapes, entry.AllShapes = p.unsaved.shapes, p.unsaved.allShapes
	p.unsaved = unsaved{}
	return p.saveRouting(ctx, entry.GetCheckpoint())
}

// saveRouting has the checkpoint point at the routing, written anew if it changed.
func (p *publisher) saveRouting(ctx context.Context, cp *tidemarkv1.Checkpoint) error {
	if p.committed != nil {
		cp.RoutingOffset = p.committed.RoutingOffset
	}
	routing, err := p.routes.flush(ctx)
	if routing == nil {
		return err
	}
	batch, err := messageBatch(p.state, topic.KeyRouting, routing)
	if err != nil {
		return err
	}
	cp.RoutingOffset = &batch.FirstOffset
	return p.producer.Send(ctx, batch)
}

func messageBatch(to produce.Partition, key string, message proto.Message) (*produce.Batch, error) {
	record, err := topic.MessageRecord(to.Topic, key, message)
	if err != nil {
		return nil, err
	}
	batch := new(produce.Batch)
	batch.Reset(to, produce.Codec{}, time.Now())
	batch.AddRecord(record)
	batch.Seal()
	return batch, nil
}
