package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

const (
	// DefaultRetention is how long the changelog and the closed versions stay, until it is set.
	DefaultRetention = 30 * 24 * time.Hour
	// defaultPatience leaves quality the time to repair history.
	defaultPatience = 2 * time.Minute
	// rivalPeriod is how often a keeper looks whether another has taken over.
	rivalPeriod = 2 * time.Second
)

// ErrReplaced ends a keeper that finds another's state. A new one can take over in turn.
var ErrReplaced = errors.New("another loader has taken over the mirrors")

// Config says what to mirror.
type Config struct {
	// Patterns name logical tables.
	Patterns []string
	// KeepChanges and KeepVersions count from the time of a change. Zero keeps what was last set.
	KeepChanges, KeepVersions time.Duration
	// Patience is how long a table waits for changes that history lacks, before it
	// goes on without them and needs a snapshot.
	Patience time.Duration
	Hook     Hook
}

// Keeper maintains the mirrors. It plans ledger entries into a queue for each table,
// which a goroutine works off for as long as there is anything in it. Only one keeper
// should run, though a second does no harm.
type Keeper struct {
	store       *Store
	cfg         Config
	log         *zap.Logger
	definitions sync.Map // change.Version to *change.Table
	slots       chan struct{}
	running     sync.WaitGroup
	loading     atomic.Bool
	// stored is the head as last saved.
	stored                    string
	nextRival, nextInspection time.Time

	mu      sync.Mutex
	state   state
	unsaved map[change.Name]bool
	workers map[change.Name]*worker
	applied uint64
}

// Keep takes over the mirrors from whichever keeper had them.
func (s *Store) Keep(ctx context.Context, cfg Config, log *zap.Logger) (*Keeper, error) {
	cfg.Patience = cmp.Or(cfg.Patience, defaultPatience)
	k := &Keeper{store: s, cfg: cfg, log: log, slots: make(chan struct{}, maxBusy), unsaved: map[change.Name]bool{}, workers: map[change.Name]*worker{}}
	st := &k.state
	if err := s.refresh(ctx, st); err != nil {
		return nil, err
	}
	if st.term == 0 {
		*st = state{head: head{Format: stateFormat, Sources: map[string]*source{}}, tables: map[change.Name]*tableState{}, work: map[change.Name]*work{}}
	}
	st.term, st.serial, st.rereading = max(st.term+1, uint64(time.Now().UnixMicro())), 0, true
	st.KeepChanges, st.KeepVersions = cmp.Or(cfg.KeepChanges, st.KeepChanges, DefaultRetention), cmp.Or(cfg.KeepVersions, st.KeepVersions, DefaultRetention)
	if err := st.setPatterns(cfg.Patterns); err != nil {
		return nil, err
	}
	st.useHook(cfg.Hook)
	for name := range st.tables {
		k.unsaved[name] = true
	}
	return k, k.save(ctx)
}

// setPatterns leaves a table that is no longer named where it stands. For a new
// pattern the ledgers are read again, while the other tables wait where they are.
func (st *state) setPatterns(patterns []string) error {
	added := slices.ContainsFunc(patterns, func(p string) bool { return !slices.Contains(st.Patterns, p) })
	st.Patterns = patterns
	if err := st.parsePatterns(); err != nil {
		return err
	}
	for name := range st.known() {
		if !added && st.mirrors(name) {
			continue
		}
		w := st.workOf(name)
		for source, s := range st.Sources {
			if _, has := w.Planned[source]; !has {
				if w.Planned == nil {
					w.Planned = map[string]cursor{}
				}
				w.Planned[source] = s.cursor
			}
		}
	}
	if added {
		for name := range st.Sources {
			st.Sources[name] = new(source)
		}
	}
	return nil
}

// Follow returns the offset of a source's ledger from which Plan needs its entries.
func (k *Keeper) Follow(name string) int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.state.Sources[name] == nil {
		k.state.Sources[name] = new(source)
	}
	return k.state.Sources[name].Offset
}

// Unretired returns the sources, also those whose ledger is gone, that may have more entries.
func (k *Keeper) Unretired() (names []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, s := range k.state.Sources {
		if !s.Retired {
			names = append(names, name)
		}
	}
	return names
}

// Plan takes a followed source's next entries, whose changes the loaders have passed.
func (k *Keeper) Plan(source string, entries ...Entry) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, e := range entries {
		k.state.plan(source, e)
	}
}

// SetLoading says whether the ledgers have entries whose changes the loaders have yet to pass.
func (k *Keeper) SetLoading(loading bool) { k.loading.Store(loading) }

// Step starts the work that is due, which lasts until ctx ends, and saves what has
// been done. It is to be called several times a second, from one goroutine.
func (k *Keeper) Step(ctx context.Context) error {
	k.dispatch(ctx)
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := k.save(bounded); err != nil {
		return err
	}
	if now := time.Now(); now.After(k.nextRival) {
		k.nextRival = now.Add(rivalPeriod)
		var term uint64
		if err := k.store.one(bounded, "SELECT max(term) FROM "+k.store.cfg.Table(stateTable), &term); err != nil {
			return fmt.Errorf("read the state of the mirrors: %w", err)
		}
		if term != k.state.term {
			return ErrReplaced
		}
	}
	return k.scheduleUpkeep(ctx, bounded)
}

// Wait returns once the work that Step started has ended.
func (k *Keeper) Wait() { k.running.Wait() }

func (k *Keeper) save(ctx context.Context) error {
	k.mu.Lock()
	saving := k.unsaved
	k.unsaved = map[change.Name]bool{}
	head := k.state.encodeHead()
	var rows [][]any
	if head != k.stored || len(saving) > 0 {
		rows = k.state.rows(head, saving)
	}
	k.mu.Unlock()
	if err := clickhouse.Insert(ctx, k.store.conn, k.store.cfg.Table(stateTable), "name, term, serial, state", rows); err != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		maps.Copy(k.unsaved, saving)
		return fmt.Errorf("save the state of the mirrors: %w", err)
	}
	k.stored = head
	return nil
}

// Status is what a keeper's metrics show.
type Status struct {
	Tables int
	// Applied counts the changes that this keeper has applied.
	Applied uint64
	// Queued has the changes that wait, for each table that has any.
	Queued   map[change.Name]uint64
	Troubled []change.Name
}

// Status is safe to call at any time.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := Status{Tables: len(k.state.tables), Applied: k.applied, Queued: map[change.Name]uint64{}}
	for name, w := range k.state.work {
		for _, t := range w.Queue {
			s.Queued[name] += t.Count
		}
		if w.Trouble != "" {
			s.Troubled = append(s.Troubled, name)
		}
	}
	return s
}

func (k *Keeper) positionsOf(name change.Name) map[string]Position {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state.positions(k.state.work[name])
}

// neighbour returns another table's state, and whether it is on its way to a change.
func (k *Keeper) neighbour(name change.Name, source string, at moment) (t *tableState, coming bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.state.work[name]; w != nil && w.Trouble == "" && k.state.mirrors(name) {
		coming = slices.ContainsFunc(w.Queue, func(t *task) bool {
			// One that stands in a statement has already ended what that takes away.
			return t.Source == source && (mark{t.Epoch, t.First}).compare(at.mark) <= 0 && (t.Epoch != at.Epoch || t.Statement < at.UOW)
		})
	}
	return k.state.tables[name], coming
}
