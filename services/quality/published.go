package quality

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// publishedFollower keeps up with the head of a ledger: what capture selects,
// what it could not see, and where in Kafka it put the rest.
type publishedFollower struct {
	q      *quality
	source *source
	ledger *ledger
	saver  saver
	short  map[partition]bool
	looked time.Time
	head   int64
}

func (f *publishedFollower) step(ctx context.Context) error {
	if err := f.noteDropped(ctx); err != nil {
		return err
	}
	for {
		if err := f.ledger.fill(); err != nil {
			return err
		}
		more := len(f.ledger.pending) >= readAhead
		for len(f.ledger.pending) > 0 {
			if err := f.take(ctx, together(f.ledger.pending)); err != nil {
				return err
			}
		}
		if !more {
			return cmp.Or(f.noteCurrent(ctx), f.save(ctx))
		}
	}
}

// together returns the first entries, up to one that must be judged by what those before it leave.
func together(entries []entry) []entry {
	var news bool
	for n, e := range entries {
		if news && (len(e.GetShapes()) > 0 || e.replacesQueue() || len(e.GetAnswers()) > 0) {
			return entries[:n]
		}
		news = news || e.GetSelection() != nil || len(e.GetSnapshots())+len(e.GetCheckpoint().GetSnapshots().GetRunning()) > 0 ||
			slices.ContainsFunc(e.GetTables(), func(t *tidemarkv1.TableTally) bool { return t.GetPartials() > 0 })
	}
	return entries
}

func (f *publishedFollower) take(ctx context.Context, entries []entry) error {
	found, err := f.examine(ctx, entries)
	if err != nil {
		return err
	}
	// An incident is stored before any watermark passes it.
	if err := f.q.incidents.raiseFound(ctx, found); err != nil {
		return err
	}
	return f.pass(entries, found)
}

// noteDropped finds partitions that end before their last record, two looks in a row.
func (f *publishedFollower) noteDropped(ctx context.Context) error {
	if time.Since(f.looked) < 2*time.Second {
		return nil
	}
	topics := map[string]bool{}
	for p := range f.source.marks {
		topics[p.topic] = true
	}
	ends, err := list(ctx, f.q.offsets.admin.ListEndOffsets, slices.Collect(maps.Keys(topics)))
	if err != nil {
		return err
	}
	f.q.mu.Lock()
	defer f.q.mu.Unlock()
	short := map[partition]bool{}
	for p, marks := range f.source.marks {
		if short[p] = ends[p] <= lastMark(marks).GetLastOffset(); short[p] && f.short[p] {
			marks.DroppedUpTo = lastMark(marks).GetLastTime()
		}
	}
	f.short, f.looked = short, time.Now()
	return nil
}

// noteCurrent sees whether the ledger has been read up to where it ended at the start.
func (f *publishedFollower) noteCurrent(ctx context.Context) error {
	if f.source.current {
		return nil
	}
	retired := f.source.published.retired() != 0
	if f.head == 0 && !retired {
		name := f.q.cfg.Kafka.Namespace.Ledger(f.source.name)
		ends, err := list(ctx, f.q.offsets.admin.ListCommittedOffsets, []string{name})
		if f.head = ends[partition{name, 0}]; err != nil || f.head == 0 && len(f.source.periods) == 0 {
			return err
		}
	}
	f.q.mu.Lock()
	defer f.q.mu.Unlock()
	if retired || f.source.published.next+1 >= f.head { // a transaction's marker comes last
		f.source.current = true
		f.q.scopes.clear()
	}
	return nil
}

func (f *publishedFollower) examine(ctx context.Context, entries []entry) (*findings, error) {
	ends, err := f.q.offsets.ends(ctx, entries)
	if err == nil && slices.ContainsFunc(entries, func(e entry) bool { return slices.ContainsFunc(e.GetPartitions(), ends.lacks) }) {
		// A broker may not yet have heard of a new topic.
		if err = run.Sleep(ctx, 2*time.Second); err == nil {
			ends, err = f.q.offsets.ends(ctx, entries)
		}
	}
	if err != nil {
		return nil, err
	}
	found := &findings{begun: map[*tidemarkv1.Incident]position{}}
	for _, e := range entries {
		if err := f.findDoubts(ctx, e, found); err != nil {
			return nil, err
		}
		if lost := slices.IndexFunc(e.GetPartitions(), ends.lacks); lost >= 0 {
			detail := fmt.Sprintf("topic %s ends before records that were committed to it", e.GetPartitions()[lost].GetTopic())
			for _, t := range e.GetTables() {
				f.source.add(found, e.incident(kindMissing, stageKafka, audit.NameOf(t), t.GetFirstTime(), t.GetLastTime(), detail))
			}
		}
	}
	return found, nil
}

func (f *publishedFollower) pass(entries []entry, found *findings) error {
	f.q.mu.Lock()
	defer f.q.mu.Unlock()
	s := f.source
	tables, periods, reshaped := len(s.published.tables), len(s.periods), false
	defer func() {
		if tables != len(s.published.tables) || periods != len(s.periods) || reshaped || s.published.retired() != 0 {
			f.q.scopes.clear()
		}
	}()
	for _, i := range found.incidents {
		if leavesStretch(i) {
			s.published.table(audit.NameOf(i)).Unlogged = true
		}
	}
	for _, e := range entries {
		if e.followsUnread() {
			s.published.table(change.Name{}).Unlogged = true
		}
		if err := s.noteSelection(e); err != nil {
			return err
		}
		reshaped = s.noteShapes(e.GetShapes(), e.GetAllShapes()) || reshaped
		reshaped = s.noteSnapshots(e) || reshaped
		s.noteAnswers(e)
		s.notePartials(e)
		for _, r := range e.GetPartitions() {
			s.mark(r, e.before.GetWatermark(), e.GetCheckpoint().GetTime())
		}
		s.published.pass(e)
		f.ledger.pending = f.ledger.pending[1:]
	}
	return nil
}

func (s *source) noteSelection(e entry) error {
	selection := e.GetSelection()
	if selection == nil {
		return nil
	}
	for _, name := range selection.GetTables() {
		s.published.table(audit.NameOf(name))
	}
	selection.Tables = nil
	if len(s.periods) > 0 && proto.Equal(s.periods[len(s.periods)-1].GetSelection(), selection) {
		return nil
	}
	return s.addPeriod(&tidemarkv1.SelectionPeriod{Since: int64(selectedSince(e, len(s.periods) == 0)), Selection: selection})
}

// selectedSince returns the time from which an entry's selection holds for every change.
func selectedSince(e entry, first bool) change.Micros {
	cp := e.GetCheckpoint()
	switch {
	case first && e.GetFirstGsn() == 1 && e.whole:
		return change.Micros(cp.GetSince())
	case first: // the ledger's start has expired
		return change.Micros(reach(cp) + 1)
	default:
		return change.Micros(reach(e.before) + 1)
	}
}

func (f *publishedFollower) save(ctx context.Context) error {
	s := f.source
	return f.saver.ifDue(&s.published, false, func() error {
		f.q.mu.RLock()
		stored := s.published.stored()
		stored.Readings, stored.QueueUnknown = slices.Collect(maps.Values(s.readings)), s.queueUnknown
		stored = proto.CloneOf(stored)
		f.q.mu.RUnlock()
		stored.Partitions, stored.Shapes = slices.Collect(maps.Values(s.marks)), s.storedShapes()
		for _, p := range s.periods {
			stored.Periods = append(stored.Periods, p.SelectionPeriod)
		}
		return f.q.journal.SaveProgress(ctx, s.name, stageKafka, stored)
	})
}

// saver spaces out saves, and more so while only the watermark moves.
type saver struct {
	at      time.Time
	next    int64
	changes uint64
}

func (s *saver) ifDue(p *progress, now bool, save func() error) error {
	period := savePeriod
	if p.changes == s.changes {
		period *= 30
	}
	if p.checkpoint == nil || p.next == s.next || !now && p.retired() == 0 && time.Since(s.at) < period {
		return nil
	}
	if err := save(); err != nil {
		return err
	}
	*s = saver{time.Now(), p.next, p.changes}
	return nil
}
