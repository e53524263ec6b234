package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

const (
	// pieceWait is how long Kafka may take over the next piece, before trying again.
	pieceWait = 30 * time.Second
	// metadataWait is ample for every broker to hear of a new topic.
	metadataWait = 3 * time.Second
)

// assembler joins the pieces of values that overflowed.
type assembler struct {
	client     *kgo.Client
	connection []kgo.Opt
	namespace  topic.Namespace
	// unknown has the partitions that Kafka does not know of, and since when.
	unknown map[Range]time.Time
}

// join returns the value that a stub with these headers stands for.
func (a *assembler) join(ctx context.Context, id, header []byte) ([]byte, error) {
	o, err := a.namespace.ParseOverflow(header)
	if err != nil {
		return nil, &UnreadableError{err}
	}
	if err := a.checkPresent(ctx, o); err != nil {
		return nil, err
	}
	value, pieces, err := a.read(ctx, id, o)
	switch {
	case err != nil:
		return nil, err
	case pieces != o.Pieces || int64(len(value)) != o.Bytes:
		return nil, badPieces(o, "are damaged: there are %d with %d bytes, and should be %d with %d", pieces, len(value), o.Pieces, o.Bytes)
	case topic.Checksum(xxh3.Hash(value)) != o.XXH3:
		return nil, badPieces(o, "are damaged: their checksum is wrong")
	}
	return value, nil
}

func badPieces(o topic.Overflow, format string, args ...any) error {
	return &UnreadableError{fmt.Errorf("the change's pieces, at offsets %d to %d of %s partition %d, %s",
		o.FirstOffset, o.LastOffset, o.Topic, o.Partition, fmt.Sprintf(format, args...))}
}

func (a *assembler) checkPresent(ctx context.Context, o topic.Overflow) error {
	partition := Range{Topic: o.Topic, Partition: o.Partition}
	start, end, err := Bounds(ctx, a.client, o.Topic, o.Partition)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, errNoPartition) {
		if since, seen := a.unknown[partition]; !seen {
			a.unknown[partition] = time.Now()
		} else if time.Since(since) >= metadataWait {
			return badPieces(o, "are gone: Kafka has no such partition")
		}
	}
	if err != nil {
		return err
	}
	delete(a.unknown, partition)
	switch {
	case o.FirstOffset < start:
		return badPieces(o, "have expired or were deleted; give that topic a retention at least as long as the stub's")
	case o.LastOffset >= end:
		return badPieces(o, "are gone: Kafka lost records, or the topic was made again")
	default:
		return nil
	}
}

func (a *assembler) read(ctx context.Context, id []byte, o topic.Overflow) (value []byte, pieces int64, err error) {
	scanning, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(pieceWait, cancel)
	defer stalled.Stop()
	// One batch at a time: a fetch of pieces that compress well could be gigabytes.
	connection := slices.Concat(a.connection, []kgo.Opt{kgo.FetchMaxPartitionBytes(1), kgo.WithPools(new(fetchPool))})
	err = Scan(scanning, connection, Range{o.Topic, o.Partition, o.FirstOffset, o.LastOffset + 1}, func(r *kgo.Record) error {
		defer r.Recycle()
		stalled.Reset(pieceWait)
		if !bytes.Equal(topic.Header(r, topic.HeaderID), id) {
			return nil // another source's
		}
		if format := topic.Header(r, topic.HeaderFormat); string(format) != topic.PieceFormat {
			return badPieces(o, "have the format %.40q and this release reads %q", format, topic.PieceFormat)
		}
		// The stub's size is believed only as far as pieces like the first could bear it out.
		size := int64(len(r.Value))
		if pieces++; pieces == 1 && o.Bytes <= o.Pieces*size {
			value = make([]byte, 0, o.Bytes)
		}
		if len(r.Value) > cap(value)-len(value) {
			return badPieces(o, "are damaged: they do not add up to %d bytes", o.Bytes)
		}
		value = append(value, r.Value...)
		return nil
	})
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = fmt.Errorf("read the pieces of %s: %s gave nothing for %s; a transaction may be open in it", id, o.Topic, pieceWait)
	}
	return value, pieces, err
}
