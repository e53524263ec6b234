package consumer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// backlogPatience multiplies BatchWait while there is a backlog, when large
// batches matter more than prompt ones.
const backlogPatience = 10

type offsets map[string]map[int32]kgo.EpochOffset

func (o *offsets) set(topic string, partition int32, next kgo.EpochOffset) {
	if *o == nil {
		*o = offsets{}
	}
	if (*o)[topic] == nil {
		(*o)[topic] = map[int32]kgo.EpochOffset{}
	}
	(*o)[topic][partition] = next
}

// batcher decides when a batch closes, and stores one while the next fills.
// After a failure it stores nothing more, so no offset passes an unstored record.
type batcher struct {
	cfg     Config
	handler Handler
	stored  func(map[string]map[int32]kgo.EpochOffset)
	failed  func()

	read    offsets // since the start
	open    offsets // in the open batch
	opened  time.Time
	size    int
	storing chan error
	err     error
}

func (b *batcher) add(topic string, partition int32, next kgo.EpochOffset, size int) {
	if b.open == nil {
		b.opened = time.Now()
	}
	b.open.set(topic, partition, next)
	b.read.set(topic, partition, next)
	b.size += size
}

// untilDue returns a context that ends when waiting for records would hold up
// the open batch.
func (b *batcher) untilDue(ctx context.Context) (context.Context, context.CancelFunc) {
	if b.open == nil {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, max(b.cfg.BatchWait-time.Since(b.opened), b.cfg.BatchWait/4))
}

func (b *batcher) sealIfDue(ctx context.Context, behind bool) {
	wait := b.cfg.BatchWait
	if behind {
		wait *= backlogPatience
	}
	busy := b.storing != nil && len(b.storing) == 0
	if !busy && time.Since(b.opened) >= wait {
		b.seal(ctx)
	}
}

// sealIfIdle stores what the handler was given outside any batch, as no record may come to open one.
func (b *batcher) sealIfIdle(ctx context.Context) {
	if b.open == nil {
		b.open = offsets{}
		b.seal(ctx)
	}
}

// sealIfFull is given the size of the last change. One that fills a batch by itself
// is stored before the next is read, so that two such are never held at once.
func (b *batcher) sealIfFull(ctx context.Context, last int) error {
	if b.size >= b.cfg.BatchBytes {
		b.seal(ctx)
	}
	if last >= b.cfg.BatchBytes {
		b.wait()
	}
	return b.err
}

// seal waits for the batch before, which is what holds reading back when the
// store is slow or away.
func (b *batcher) seal(ctx context.Context) {
	b.wait()
	if b.open == nil || b.err != nil {
		return
	}
	store, sealed, done := b.handler.Seal(), b.open, make(chan error, 1)
	b.open, b.size, b.storing = nil, 0, done
	go func() {
		var err error
		if store != nil {
			err = store(ctx)
		}
		if err == nil {
			b.stored(sealed)
		} else {
			b.failed()
		}
		done <- err
	}()
}

func (b *batcher) wait() {
	if b.storing != nil {
		b.fail(<-b.storing)
		b.storing = nil
	}
}

func (b *batcher) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// drain stores all that was read, and returns the first failure.
func (b *batcher) drain(ctx context.Context) error {
	b.seal(ctx)
	b.wait()
	return b.err
}
