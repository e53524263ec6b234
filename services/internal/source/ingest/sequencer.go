package ingest

import (
	"errors"
	"fmt"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

const (
	// BatchCost is the cost at which a batch is full: enough to make a request to
	// a distant broker worth its round trip.
	BatchCost = 4 << 20
	// A batch that is not full is closed when the sink is idle and the log pauses
	// for quietWait, or at the age of busyAge, or of backlogAge if it never runs dry.
	quietWait  = 500 * time.Microsecond
	busyAge    = 2 * time.Millisecond
	backlogAge = 50 * time.Millisecond
	// idlePeriod spaces out batches that move only the checkpoint or the watermark.
	idlePeriod = 300 * time.Millisecond
)

// log is a source of events.
type log interface {
	Next(*binlog.Event) error
	Place() *binlog.Place
	Buffered() bool
	Await(time.Duration) bool
}

// Sink takes a stream's batches, in order.
type Sink interface {
	// Empty returns a batch for the stream to fill: a new one or a used one.
	Empty() *Batch
	// Idle reports whether the sink is waiting for a batch.
	Idle() bool
	// Send takes over a batch. It blocks while the sink is behind.
	Send(*Batch) error
}

// boundary is the state of a stream between two transactions.
type boundary struct {
	gsn, uow               uint64
	place                  binlog.Place
	lastOffset, lastDigest uint64
}

// sequencer is the one serial step of capture. It follows transactions, numbers
// their changes and copies their bytes into batches, and decodes no value.
type sequencer struct {
	cfg        Config
	serverUUID string
	lowerNames bool
	log        log
	sink       Sink
	probes     <-chan probe

	epoch uint64
	since change.Micros
	done  boundary
	gtids *binlog.GTIDSet
	clock clock
	probe *probe // waiting to be passed
	now   time.Time

	// seeking is set while reading what was published before, or is not wanted.
	seeking bool
	// resumed is the part of the next transaction that is already published.
	resumed *tidemarkv1.UnfinishedTransaction
	// gap is published before anything else.
	gap string

	filter   change.Filter
	tables   tables
	inflater binlog.Inflater
	prepared map[string]struct{} // XA transactions seen to change no captured row
	txn      openTransaction

	batch        *Batch
	fullCost     int
	opened, sent time.Time
	moved        bool // the checkpoint, since the last batch
}

// run reads until something fails, and sends what was whole by then.
func (s *sequencer) run() error {
	s.now, s.moved = time.Now(), true
	s.begin(s.sink.Empty())
	if s.gap != "" {
		s.announceGap()
	}
	var event binlog.Event
	for {
		if !s.txn.open {
			if err := s.betweenTransactions(); err != nil {
				return err
			}
		}
		if err := s.step(&event); err != nil {
			return errors.Join(err, s.sendWhole())
		}
	}
}

// step handles one event, and says where if that fails.
func (s *sequencer) step(event *binlog.Event) error {
	at := s.log.Place().Position
	err := s.log.Next(event)
	if err == nil {
		if s.txn.open {
			s.txn.digest = s.txn.digest*digestFactor + uint64(event.Checksum)
		}
		if err = s.handle(event); err == nil {
			return nil
		}
	}
	if errors.As(err, new(binlog.DamageError)) {
		err = damaged(err)
	}
	if at.File == "" {
		return err
	}
	return fmt.Errorf("at %s: %w", at, err)
}

func (s *sequencer) betweenTransactions() error {
	s.followProbes()
	switch {
	case s.resumed != nil:
	case s.batch.Changes() == 0:
		if s.moved && s.now.Sub(s.sent) >= idlePeriod {
			return s.send(s.checkpoint(), false)
		}
	// The end of a large transaction goes at once, to give the sink a place to commit.
	case s.txn.split && s.log.Buffered(), s.batch.Cost() >= s.fullCost, s.now.Sub(s.opened) >= backlogAge && s.log.Buffered() && s.sink.Idle():
		return s.send(s.checkpoint(), true)
	case !s.awaitMore():
		return s.send(s.checkpoint(), false)
	}
	return nil
}

// awaitMore waits until there is more to read, or the batch is wanted.
func (s *sequencer) awaitMore() bool {
	for !s.log.Buffered() {
		idle := s.sink.Idle()
		if idle && time.Since(s.opened) >= busyAge {
			return false
		}
		if more := s.log.Await(quietWait); more || idle {
			return more
		}
	}
	return true
}

func (s *sequencer) followProbes() {
	if s.probe == nil && len(s.probes) > 0 {
		select {
		case p := <-s.probes:
			s.probe = &p
		default:
		}
	}
	if s.probe != nil && s.resumed == nil && !s.done.place.Before(s.probe.end) {
		before := s.clock.watermark
		s.clock.passed(s.probe)
		s.probe, s.moved = nil, s.moved || s.clock.watermark != before
	}
}

// checkpoint describes the last boundary.
func (s *sequencer) checkpoint() *tidemarkv1.Checkpoint {
	return &tidemarkv1.Checkpoint{
		Epoch: s.epoch, Gsn: s.done.gsn, Uow: s.done.uow,
		Time: int64(s.clock.time), Watermark: int64(s.clock.watermark), Since: int64(s.since),
		Log: &tidemarkv1.LogPosition{
			ServerUuid: s.serverUUID, File: s.done.place.File, FileCreated: s.done.place.Created, Offset: s.done.place.Offset,
			GtidSet: s.gtids.String(), LastOffset: s.done.lastOffset, LastDigest: s.done.lastDigest,
		},
	}
}

// sendUnfinished sends the batch in the middle of a large transaction.
func (s *sequencer) sendUnfinished() error {
	cp := s.checkpoint()
	cp.Gsn, cp.Uow, cp.Time = s.txn.gsn, s.txn.uow, int64(s.txn.time)
	cp.Unfinished = &tidemarkv1.UnfinishedTransaction{Changes: s.txn.changes, Digest: s.txn.changesDigest}
	for _, p := range s.tables.filter.Include {
		cp.Unfinished.Include = append(cp.Unfinished.Include, p.String())
	}
	for _, p := range s.tables.filter.Exclude {
		cp.Unfinished.Exclude = append(cp.Unfinished.Exclude, p.String())
	}
	s.txn.split, s.txn.inBatch, s.txn.mark = true, false, batchSize{}
	return s.send(cp, true)
}

// sendWhole sends the batch without the open transaction.
func (s *sequencer) sendWhole() error {
	if s.txn.open {
		s.batch.size, s.batch.items = s.txn.mark, s.batch.items[:s.txn.mark.items]
	}
	if !s.moved || s.resumed != nil || s.txn.open && s.txn.split {
		return nil
	}
	return s.send(s.checkpoint(), false)
}

func (s *sequencer) send(cp *tidemarkv1.Checkpoint, backlog bool) error {
	full := s.batch
	full.Checkpoint, full.Backlog = cp, backlog
	s.sent, s.moved = s.now, false
	s.begin(s.sink.Empty())
	return s.sink.Send(full)
}

func (s *sequencer) begin(b *Batch) {
	b.reset()
	b.source, b.host = s.cfg.Name, s.cfg.MySQL.Address
	s.batch = b
}
