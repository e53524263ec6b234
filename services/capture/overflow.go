package capture

import (
	"bytes"
	"context"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// pieceBytes makes a round trip to the broker worth while, and is little to hold.
const pieceBytes = 4 << 20

// addLarge adds a change whose record may not fit its topic. Once it is known not
// to, its canal-json goes to Kafka as it is made, and a stub is added in its place.
func (e *encoder) addLarge(ctx context.Context, route *tableRoute, in *format.Input) error {
	s, c := &e.scratch, in.Change
	whole := []format.Record{{GSN: c.GSN, Key: in.Key}}
	size, _ := e.makeHeaders(route, &whole[0], nil, c.ID)
	room := produce.Room(route.maxBatchBytes) - size
	if route.format.name != DefaultFormat {
		room = 0
	}
	var pieces *pieceWriter
	var err error
	s.value = s.value[:0]
	e.canal.Stream(func(part []byte) {
		if pieces == nil && err == nil {
			// The row's text is in the value, so that alone may settle it.
			if max(len(s.value)+len(part), len(c.Row().Text)) <= room {
				s.value = append(s.value, part...)
				return
			}
			if pieces, err = e.newPieceWriter(ctx, in); err == nil {
				err = pieces.write(ctx, s.value)
			}
		}
		if err == nil {
			err = pieces.write(ctx, part)
		}
	}, c, in.Built)
	if err != nil {
		return err
	}
	records, overflow := whole, []byte(nil)
	if whole[0].Value = s.value; pieces != nil {
		if overflow, err = pieces.finish(ctx); err != nil {
			return err
		}
		if records, err = route.format.Stub(ctx, in, overflow); err != nil {
			return err
		}
	}
	if !e.addRecords(route, records, overflow, in, in) {
		return limitTooLow(route.destination, c)
	}
	return nil
}

// hasStaleKey reports whether a row that was found to be gone has a key from before an
// ALTER. Consumers know the row by that spelling, which only pieces can carry in a typed format.
func hasStaleKey(c *change.Change) bool {
	inLog := c.Origin.Bytes > 0
	return c.Op == change.Delete && !inLog && slices.ContainsFunc(c.Table.Key, func(column int) bool {
		text, ok := value.Conform(c.Table.Columns[column], c.Before.Value(column))
		return !ok || !bytes.Equal(text, c.Before.Value(column))
	})
}

func limitTooLow(d *destination, c *change.Change) error {
	return run.Stopf("topic %s takes records of only %d bytes, too few for a change to %s even in pieces. Raise the limit and start again: %s",
		d.topic, d.maxBatchBytes, c.Table.Shard, kafka.AlterCommand(d.topic, "max.message.bytes="+strconv.Itoa(maxRecordBytes)))
}

// pieceWriter cuts a value into pieces, and has each sent when it is full.
type pieceWriter struct {
	encoder     *encoder
	overflow    topic.Overflow
	hasher      *xxh3.Hasher
	id, headers []byte
	size        int
	piece       []byte
	batch       produce.Batch
}

func (e *encoder) newPieceWriter(ctx context.Context, in *format.Input) (*pieceWriter, error) {
	const smallestPiece = 1 << 10
	c := in.Change
	d, err := e.routes.overflow(ctx, c.Table.Name.Database)
	if err != nil {
		return nil, err
	}
	id := topic.AppendID(nil, c.ID)
	w := &pieceWriter{
		encoder: e, id: id, hasher: xxh3.New(),
		overflow: topic.Overflow{Topic: d.topic, Partition: e.partition(in.Key, d.partitions)},
		headers:  produce.AppendHeader(produce.AppendHeader(nil, topic.HeaderFormat, []byte(topic.PieceFormat)), topic.HeaderID, id),
	}
	if w.size = min(pieceBytes, produce.Room(d.maxBatchBytes)-len(id)-len(w.headers)); w.size < smallestPiece {
		return nil, limitTooLow(d, c)
	}
	w.piece = make([]byte, 0, w.size)
	return w, nil
}

func (w *pieceWriter) write(ctx context.Context, part []byte) error {
	for len(part) > 0 {
		if len(w.piece) == w.size {
			if err := w.send(ctx); err != nil {
				return err
			}
		}
		n := min(len(part), w.size-len(w.piece))
		w.piece, part = append(w.piece, part[:n]...), part[n:]
	}
	return nil
}

func (w *pieceWriter) send(ctx context.Context) error {
	e, o := w.encoder, &w.overflow
	w.batch.Reset(produce.Partition{Topic: o.Topic, Number: o.Partition}, e.routes.cfg.Compression, e.now)
	w.batch.Add(w.id, w.piece, w.headers, 2)
	w.batch.Seal()
	if err := e.job.sendPiece(ctx, &w.batch); err != nil {
		return err
	}
	if o.Pieces == 0 {
		o.FirstOffset = w.batch.FirstOffset
	}
	o.LastOffset, o.Pieces, o.Bytes = w.batch.FirstOffset, o.Pieces+1, o.Bytes+int64(len(w.piece))
	_, _ = w.hasher.Write(w.piece) // it cannot fail
	w.piece = w.piece[:0]
	return nil
}

// finish sends the last piece, and returns the stub's header.
func (w *pieceWriter) finish(ctx context.Context) ([]byte, error) {
	err := w.send(ctx)
	w.overflow.XXH3 = topic.Checksum(w.hasher.Sum64())
	return w.overflow.JSON(), err
}
