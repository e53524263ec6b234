package capture

import (
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

const (
	keyCatalog, keyCatalogChanges = "catalog", "catalog-changes"
	keySnapshots, keyColumnRules  = "snapshots", "column-rules"
	// statePieceBytes fits a topic that has Kafka's default limit.
	statePieceBytes = 512 << 10
)

// unsaved is what the batches of the open transaction have learned about tables.
type unsaved struct {
	catalog, catalogChanges    []byte
	shapes                     []*tidemarkv1.Shape
	allShapes                  bool
	snapshotQueue, columnRules []byte
	snapshots                  []*tidemarkv1.Snapshot
	answers                    []*tidemarkv1.SnapshotAnswer
}

func (u *unsaved) add(b *ingest.Batch) {
	if b.Catalog != nil {
		u.catalog, u.catalogChanges = b.Catalog, nil
	} else if b.CatalogChanges != nil {
		u.catalogChanges = b.CatalogChanges
	}
	if b.AllShapes {
		u.shapes, u.allShapes = nil, true
	}
	if b.SnapshotQueue != nil {
		u.snapshotQueue = b.SnapshotQueue
	}
	if b.ColumnRules != nil {
		u.columnRules = b.ColumnRules
	}
	u.shapes, u.snapshots, u.answers = append(u.shapes, b.Shapes...), append(u.snapshots, b.Snapshots...), append(u.answers, b.Answers...)
}

// saveState writes the records that an entry's checkpoint points at.
func (p *publisher) saveState(ctx context.Context, entry *tidemarkv1.LedgerEntry) error {
	entry.Shapes, entry.AllShapes = p.unsaved.shapes, p.unsaved.allShapes
	entry.Snapshots, entry.AllSnapshots, entry.Answers = p.unsaved.snapshots, p.unsaved.allShapes, p.unsaved.answers
	if err := p.savePointedAt(ctx, entry.GetCheckpoint()); err != nil {
		return err
	}
	p.unsaved = unsaved{}
	return p.saveRouting(ctx, entry.GetCheckpoint())
}

// savePointedAt has the checkpoint point at the catalogue, the queue of snapshots and the column rules, each written anew if it changed.
func (p *publisher) savePointedAt(ctx context.Context, cp *tidemarkv1.Checkpoint) (err error) {
	if cp.GetEpoch() == p.committed.GetEpoch() {
		cp.Catalog, cp.CatalogChanges, cp.SnapshotQueue = p.committed.GetCatalog(), p.committed.GetCatalogChanges(), p.committed.GetSnapshotQueue()
	}
	if cp.ColumnRules = p.committed.GetColumnRules(); p.unsaved.columnRules != nil {
		if cp.ColumnRules, err = p.savePieces(ctx, keyColumnRules, p.unsaved.columnRules); err != nil {
			return err
		}
	}
	if p.unsaved.snapshotQueue != nil {
		if cp.SnapshotQueue, err = p.savePieces(ctx, keySnapshots, p.unsaved.snapshotQueue); err != nil {
			return err
		}
	}
	if p.unsaved.catalog != nil {
		cp.CatalogChanges = nil
		if cp.Catalog, err = p.savePieces(ctx, keyCatalog, p.unsaved.catalog); err != nil {
			return err
		}
	}
	if p.unsaved.catalogChanges != nil {
		cp.CatalogChanges, err = p.savePieces(ctx, keyCatalogChanges, p.unsaved.catalogChanges)
	}
	return err
}

func (p *publisher) savePieces(ctx context.Context, key string, data []byte) (*tidemarkv1.Pieces, error) {
	pieces := new(tidemarkv1.Pieces)
	for piece := range slices.Chunk(data, statePieceBytes) {
		batch, err := messageBatch(p.state, pieceKey(key, pieces.Count), &tidemarkv1.Piece{Data: piece})
		if err == nil {
			err = p.producer.Send(ctx, batch)
		}
		if err != nil {
			return nil, err
		}
		if pieces.Count++; pieces.Count == 1 {
			pieces.FirstOffset = batch.FirstOffset
		}
	}
	return pieces, nil
}

func pieceKey(key string, number int64) string { return key + "/" + strconv.FormatInt(number, 10) }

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
	// An entry about many tables is mostly repetition, and must fit its topic's limit.
	var codec produce.Codec
	if len(record.Value) > statePieceBytes/2 {
		if codec, err = produce.ParseCodec("zstd"); err != nil {
			return nil, err
		}
	}
	batch := new(produce.Batch)
	batch.Reset(to, codec, time.Now())
	batch.AddRecord(record)
	batch.Seal()
	return batch, nil
}
