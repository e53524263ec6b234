package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// source delivers the transactions of one source, on a goroutine of its own.
type source struct {
	name   string
	reader *transactionReader
	stop   context.CancelFunc
	done   chan struct{}

	ledger *ledger
	chain  *chain
	// finishing is for Commit and Rollback, which a stop should not interrupt.
	finishing context.Context
	// at is the position up to which every plugin has committed.
	at        change.ID
	watermark Watermark
	// torn is the last entry of a transaction that capture gave up.
	torn *entry
	// claimed is the furthest position that the group may have told quality of, and
	// rewound says that a plugin has since needed a change before it.
	claimed change.ID
	rewound atomic.Bool

	mu       sync.Mutex
	progress progress
}

// progress is what a group keeps of a source.
type progress struct {
	// offset is that of the first entry of the ledger which some plugin needs.
	offset int64
	// position is that of the plugins which keep none themselves.
	position change.ID
	known    bool
}

func (s *source) progressed() progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

func (s *source) reach(at change.ID) {
	s.at = later(s.at, at)
	s.mu.Lock()
	s.progress.position = later(s.progress.position, at)
	s.mu.Unlock()
}

func (s *source) pass(offset int64) {
	s.mu.Lock()
	s.progress.offset, s.progress.known = offset, true
	s.mu.Unlock()
}

// run returns nil once ctx has ended.
func (s *source) run(ctx context.Context) (err error) {
	if s.ledger, err = s.reader.openLedger(s.name); err != nil {
		return err
	}
	defer s.ledger.close()
	var cancel context.CancelFunc
	s.finishing, cancel = withGrace(ctx)
	defer cancel()
	for {
		err = s.follow(ctx)
		if _, failed := errors.AsType[rollbackError](err); failed || ctx.Err() == nil && !errors.Is(err, ErrMoved) {
			return err
		}
		if errors.Is(err, ErrMoved) {
			s.reader.cfg.OnTrouble(err)
		}
		// Time for a member that has been replaced to hear of it.
		if sleep(ctx, retryWait) != nil {
			return nil // what failed was interrupted, and will be done again
		}
	}
}

// resume finds where each plugin stands, and returns the offset of the ledger that the last of them needs.
func (s *source) resume(ctx context.Context) (offset int64, err error) {
	s.chain, s.watermark = newChain(s.reader.plugins), Watermark{}
	committed, err := s.ledger.committed(ctx)
	if err != nil {
		return 0, err
	}
	if s.claimed = later(s.progressed().position, s.ledger.positionIn(committed)); committed != nil && s.claimed.Epoch == 0 {
		s.claimed.Epoch = math.MaxUint64 // Kafka's own tools may have set the offset back from anywhere
	}
	beginning := sync.OnceValues(func() (change.ID, error) { return s.ledger.beginning(ctx) })
	group := sync.OnceValues(func() (change.ID, error) { return s.groupPosition(ctx, committed) })
	seek := map[change.ID]int64{}
	for i := range s.chain.links {
		l := &s.chain.links[i]
		if r, resumes := l.Plugin.(Resumer); resumes {
			err = s.reader.inTurn(ctx, func() (err error) {
				l.at, err = storedPosition(ctx, r, s.name)
				return l.failed("in Resume", err)
			})
		} else {
			l.at, err = group()
		}
		if err == nil && l.at.Epoch == 0 {
			l.at, err = beginning()
		}
		if _, sought := seek[l.at]; err == nil && !sought {
			seek[l.at], err = s.ledger.seek(ctx, l.at)
			err = l.failed("resuming", err)
		}
		if err != nil {
			return 0, err
		}
		if i == 0 || earlier(l.at, s.at) {
			s.at, offset = l.at, seek[l.at]
		}
	}
	for _, l := range s.chain.links {
		if _, resumes := l.Plugin.(Resumer); !resumes {
			s.mu.Lock()
			s.progress.position = l.at
			s.mu.Unlock()
		}
	}
	s.reach(s.at)
	return offset, nil
}

// groupPosition lacks an epoch if the group has none.
func (s *source) groupPosition(ctx context.Context, committed *kadm.Offset) (change.ID, error) {
	if p := s.progressed(); p.known {
		return p.position, nil
	}
	if at := s.ledger.positionIn(committed); committed == nil || at.Epoch != 0 {
		return at, nil
	}
	return s.ledger.positionAt(ctx, committed.At) // Kafka's own tools have set it, or nothing was read
}

// follow begins no transaction until the ledger has its end, so that plugins never wait
// inside one for a capture that is down, and no source holds up another.
func (s *source) follow(ctx context.Context) error {
	offset, err := s.resume(ctx)
	if err != nil {
		return err
	}
	// An unfinished transaction begins in the entry opened, and has come as far as previous.
	var opened, previous *entry
	end := s.at
	for {
		if opened == nil {
			s.pass(offset)
		}
		var entries []*entry
		if entries, offset, err = s.ledger.read(ctx, offset, ledgerBytes); err != nil {
			return err
		}
		for _, e := range entries {
			if err := e.follows(end, true); err != nil {
				return err
			}
			if opened == nil || !e.unfinished() || e.boundary() != opened.boundary() {
				if err := s.reader.inTurn(ctx, func() error { return s.deliver(ctx, opened, previous, e) }); err != nil {
					return err
				}
				if opened = nil; e.unfinished() {
					opened = e
					s.pass(e.offset)
				} else {
					s.pass(e.offset + 1)
				}
			}
			previous, end = e, e.end()
		}
	}
}

// rollbackError ends reading even if the source was stopping.
type rollbackError struct{ error }

func (e rollbackError) Unwrap() error { return e.error }

// deliver gives the whole transactions that end in an entry. If the first began in an
// earlier one, the entries from there on are read again, as they can be any number.
func (s *source) deliver(ctx context.Context, opened, previous, e *entry) (err error) {
	defer func() {
		if failure := s.chain.rollback(s.finishing); failure != nil {
			err = rollbackError{errors.Join(err, failure)}
		}
	}()
	visit := func(c *change.Change) error { return s.give(ctx, c) }
	if s.torn = nil; opened != nil {
		if e.epoch() != opened.epoch() || e.GetCheckpoint().GetRetired() != 0 || slices.ContainsFunc(e.GetTables(), hasGaps) {
			s.torn = previous
		}
		err := s.ledger.scan(ctx, opened.offset, e.offset, func(part *entry) (bool, error) {
			return true, s.reader.merger.read(ctx, part, s.at, part.end().GSN, visit)
		})
		if err != nil {
			return err
		}
	}
	if err := s.reader.merger.read(ctx, e, s.at, e.boundary().GSN, visit); err != nil {
		return err
	}
	if err := s.commit(); err != nil {
		return err
	}
	s.reach(e.boundary())
	if w := e.watermark(); w != s.watermark {
		s.watermark = w
		return s.chain.watermark(ctx, w)
	}
	return nil
}

func hasGaps(t *tidemarkv1.TableTally) bool { return t.GetGaps() > 0 }

func (s *source) give(ctx context.Context, c *change.Change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if ch := s.chain; !ch.open || c.UOW != ch.tx.UOW || c.Epoch != ch.tx.Position.Epoch {
		if err := s.commit(); err != nil {
			return err
		}
		if !earlier(s.claimed, c.ID) {
			s.claimed = change.ID{}
			s.rewound.Store(true)
		}
		torn := s.torn != nil && c.Epoch == s.torn.epoch() && c.UOW == s.torn.GetCheckpoint().GetUow()
		if torn && !s.reader.cfg.AcceptTorn {
			return fmt.Errorf("%w, which Kafka has from %s to %s: set Config.AcceptTorn to be given that part, or store the latter as the position to pass it", ErrTorn, c.ID, s.torn.end())
		}
		ch.tx, ch.open = Transaction{c.ID, c.UOW, c.Time, c.CommitTime, c.Origin.GTID, torn}, true
	}
	return s.chain.give(ctx, c)
}

func (s *source) commit() error {
	if !s.chain.open {
		return nil
	}
	if err := s.chain.commit(s.finishing); err != nil {
		return err
	}
	s.reach(s.chain.tx.Position)
	return nil
}
