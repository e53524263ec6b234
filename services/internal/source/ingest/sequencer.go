package ingest

import (
	"cmp"
	"fmt"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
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
	// fillPeriod spaces out asking the server for definitions that nothing needs yet.
	fillPeriod = 10 * time.Second
)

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
	source, host string
	serverUUID   string
	serverID     uint32
	retention    time.Duration
	dialect      catalog.Dialect
	// lowerNames says that table maps have lower case, whatever statements have.
	lowerNames bool
	foldCase   bool
	logs       *logs
	log        log
	sink       Sink
	probes     <-chan probe

	epoch uint64
	since change.Micros
	done  boundary
	// gtids is what precedes done in this log, and ahead what is to be passed over
	// after it. unwanted is to be muted, and published spans those that gave changes.
	gtids, ahead, unwanted, published *binlog.GTIDSet
	anonymous                         bool
	clock                             clock
	probe                             *probe // waiting to be passed
	now                               time.Time

	// seeking is set while reading what was published before, or is not wanted.
	// latestCommit is the latest time seen meanwhile.
	seeking      bool
	latestCommit change.Micros
	// silent mutes every transaction, and until ends the run at a later one.
	silent bool
	until  change.Micros
	// resumed is the part of the next transaction that is already published.
	resumed *tidemarkv1.UnfinishedTransaction
	// gap is published before anything else.
	gap          *gap
	acceptedGaps []string

	filter             change.Filter
	tables             tables
	shadows            shadows
	snapshots          snapshots
	givenSchema        uint64
	filled, shapesSent time.Time
	// shapesLost has all shapes sent once they are known again, to show what a gap dropped.
	shapesLost bool

	inflater binlog.Inflater
	logged   logged
	prepared prepared
	// holding is the open transaction's held, kept for its memory.
	holding held
	maxHeld int
	txn     openTransaction

	batch        *Batch
	fullCost     int
	opened, sent time.Time
	moved        bool // the checkpoint, since the last batch
}

func newSequencer(source string, filter change.Filter, dialect catalog.Dialect, store *logs) *sequencer {
	s := &sequencer{
		source: source, dialect: dialect, logs: store, filter: filter, fullCost: BatchCost, maxHeld: maxHeldBytes,
		gtids: binlog.NewGTIDSet(), ahead: binlog.NewGTIDSet(), unwanted: binlog.NewGTIDSet(), published: binlog.NewGTIDSet(),
	}
	s.tables = tables{filter: filter, keys: foreignKeys{logs: store}}
	s.tables.definitions = definitions{catalog: catalog.New(dialect), dialect: dialect, logs: store, wanted: s.tables.matters}
	return s
}

// run reads until something fails, and sends what was whole by then.
func (s *sequencer) run() error {
	s.now, s.moved = time.Now(), true
	s.begin(s.sink.Empty())
	if s.gap != nil {
		if err := s.checkAfterGap(); err != nil {
			return err
		}
		s.announceGap(*s.gap)
		s.gap = nil
	}
	var event binlog.Event
	for {
		if !s.txn.open {
			err := s.betweenTransactions()
			if err == nil && s.snapshots.busy() {
				err = s.awaitLog()
			}
			if err != nil {
				return err
			}
		}
		if err := s.step(&event); err != nil {
			return cmp.Or(s.sendWhole(), err)
		}
	}
}

// step handles one event, and says where if that fails.
func (s *sequencer) step(event *binlog.Event) error {
	at := s.log.Place().Position
	err := s.log.Next(event)
	if err == nil {
		if s.txn.open && !isHeartbeat(event) {
			s.txn.digest = fold(s.txn.digest, uint64(event.Checksum))
		}
		if event.Type == binlog.FormatEvent && !s.seeking && s.log.Live() && !s.txn.open {
			err = s.logs.checkSuccession(at)
		}
		if err = cmp.Or(err, s.handle(event)); err == nil {
			return nil
		}
	}
	if err = checked(err); at.File == "" {
		return err
	}
	return fmt.Errorf("at %s: %w", at, err)
}

func (s *sequencer) betweenTransactions() error {
	if s.probe != nil || len(s.probes) > 0 {
		if err := s.followProbes(); err != nil {
			return err
		}
	}
	if s.tables.policy != nil && s.resumed == nil {
		if err := s.announceRules(); err != nil {
			return err
		}
	}
	if s.snapshots.requests != nil && s.resumed == nil {
		if err := s.tendSnapshots(); err != nil {
			return err
		}
	}
	switch {
	case s.resumed != nil:
	case s.batch.Changes() == 0:
		if s.moved && (s.now.Sub(s.sent) >= idlePeriod || s.snapshots.hasNews() && s.sink.Idle()) {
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

// awaitMore waits until there is more to read or to add, or the batch is wanted.
func (s *sequencer) awaitMore() bool {
	for !s.log.Buffered() {
		idle := s.sink.Idle()
		if idle && time.Since(s.opened) >= busyAge {
			return false
		}
		if more := s.log.Await(quietWait); more || idle {
			return more
		}
		if s.snapshots.busy() {
			break
		}
	}
	return true
}

func (s *sequencer) followProbes() error {
	if s.probe == nil {
		select {
		case p := <-s.probes:
			s.probe = &p
		default:
			return nil
		}
	}
	if s.resumed != nil || s.done.place.Before(s.probe.end) || !s.onServer() {
		return nil
	}
	before, caughtUp := s.clock.watermark, change.MicrosOf(s.now)-s.probe.ownTime < second
	s.clock.passed(s.probe)
	s.snapshots.caughtUpAt = s.probe.ownTime.Time()
	s.probe, s.moved = nil, s.moved || s.clock.watermark != before
	// Near the log's end, definitions are cheap to get and easy to prove.
	if !caughtUp || !s.tables.incomplete || s.now.Sub(s.filled) < fillPeriod {
		return nil
	}
	s.filled, s.moved = s.now, true
	if err := s.tables.fill(s.done.place, s.ahead); !isUnreadable(err) {
		return err
	}
	return nil // the stream will come to that place itself
}

// onServer reports whether the last boundary can be compared with the server's positions.
func (s *sequencer) onServer() bool {
	return s.log.Live() && s.log.Place().File == s.done.place.File
}

// splitIfFull sends the batch in the middle of a large transaction.
func (s *sequencer) splitIfFull() error {
	if s.batch.size.cost-s.txn.mark.cost < s.fullCost {
		return nil
	}
	s.txn.split, s.txn.inBatch, s.txn.mark = true, false, batchSize{}
	return s.send(s.unfinishedCheckpoint(), true)
}

// cutBack takes the open transaction out of the batch.
func (s *sequencer) cutBack() {
	s.batch.size, s.batch.items = s.txn.mark, s.batch.items[:s.txn.mark.items]
}

// sendWhole sends the batch without the open transaction.
func (s *sequencer) sendWhole() error {
	if s.txn.open {
		s.cutBack()
	}
	if !s.moved || s.resumed != nil || s.txn.open && s.txn.split {
		return nil
	}
	return s.send(s.checkpoint(), false)
}

func (s *sequencer) send(cp *tidemarkv1.Checkpoint, backlog bool) error {
	full := s.batch
	full.Checkpoint, full.Backlog = cp, backlog
	s.describeTables(full)
	if err := s.describeSnapshots(full); err != nil {
		return err
	}
	s.sent, s.moved = s.now, false
	s.begin(s.sink.Empty())
	return s.sink.Send(full)
}

func (s *sequencer) begin(b *Batch) {
	b.reset()
	b.source, b.host = s.source, s.host
	s.batch = b
}
