package quality

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// The stages, in the order in which a change reaches them.
const (
	stageSource  = "source"
	stageCapture = "capture"
	stageKafka   = "kafka"
	stageHistory = "history"
	stageMirror  = "mirror"
	groupPrefix  = "group:"
	notifyPrefix = "notify:"
)

// source is what quality knows of one source. Each follower changes only its own
// part, under the service's lock, and reads that part without it.
type source struct {
	name string
	// current is set once the head of the ledger has been reached, after which a
	// table that is unknown does not exist.
	current bool
	// published follows the ledger's head, and loaded what is proved in history.
	published, loaded progress
	periods           []period
	marks             map[partition]*tidemarkv1.PartitionMarks
	// shapes has every physical table that was ever reported, with nil for one that is gone.
	shapes map[change.Name]*shape

	// readings has the shards that ever had a snapshot, and unfinished those with one to
	// be done or swept. The healer changes them too, so they always need the lock, as do
	// the partial ranges of published.
	readings, unfinished map[change.Name]*tidemarkv1.ShardReadings
	// queueUnknown is set while snapshots may be queued in entries that expired unread.
	queueUnknown bool
	// begun has where the last snapshot of each table, each database and the source began.
	begun map[change.Name]position
	// partial has the tables with partial images that are yet to be read again.
	partial map[change.Name]bool
	// sweeps and completions are the journal's, as stored up to healingsAfter.
	sweeps        map[change.Name]*tidemarkv1.Sweep
	completions   map[change.Name]*tidemarkv1.Completion
	healingsAfter change.Micros
	// awaited has the requests for rows that capture has yet to answer, by id.
	awaited sync.Map

	requests control.Requests
	// expiredEnd is set if the source is retired and its ledger no longer says so.
	expiredEnd atomic.Pointer[tidemarkv1.Retirement]
}

func newSource(name string) *source {
	s := &source{
		name: name, marks: map[partition]*tidemarkv1.PartitionMarks{}, shapes: map[change.Name]*shape{},
		readings: map[change.Name]*tidemarkv1.ShardReadings{}, unfinished: map[change.Name]*tidemarkv1.ShardReadings{},
		begun: map[change.Name]position{}, partial: map[change.Name]bool{},
		sweeps: map[change.Name]*tidemarkv1.Sweep{}, completions: map[change.Name]*tidemarkv1.Completion{},
	}
	s.published.restore(nil)
	s.loaded.restore(nil)
	return s
}

// progress is how far a stage has come through a ledger.
type progress struct {
	next       int64
	checkpoint *tidemarkv1.Checkpoint
	at         int64 // when the last entry was published
	tables     map[change.Name]*tidemarkv1.TableProgress
	changes    uint64
}

// watermark follows the clock once a retired source is passed. It goes no
// further, as another source may yet be added to feed the same tables.
func (p *progress) watermark() change.Micros {
	if p.retired() != 0 {
		return change.MicrosOf(time.Now())
	}
	return change.Micros(p.checkpoint.GetWatermark())
}

func (p *progress) retired() change.Micros { return change.Micros(p.checkpoint.GetRetired()) }

// unheard reports whether the source may have tables that quality does not know of.
func (s *source) unheard() bool {
	return s.published.retired() == 0 && (len(s.periods) == 0 || !s.current)
}

func (s *source) paused() bool {
	return s.requests.State() == control.Paused && s.published.retired() == 0
}

func (p *progress) restore(stored *tidemarkv1.Progress) {
	*p = progress{next: stored.GetNextOffset(), checkpoint: stored.GetCheckpoint(), at: stored.GetPublished(), tables: map[change.Name]*tidemarkv1.TableProgress{}}
	for _, t := range stored.GetTables() {
		p.tables[audit.NameOf(t)] = t
		p.changes += t.GetChanges()
	}
}

func (p *progress) stored() *tidemarkv1.Progress {
	return &tidemarkv1.Progress{NextOffset: p.next, Checkpoint: p.checkpoint, Published: p.at, Tables: slices.Collect(maps.Values(p.tables))}
}

func (p *progress) table(name change.Name) *tidemarkv1.TableProgress {
	t := p.tables[name]
	if t == nil {
		t = &tidemarkv1.TableProgress{Database: name.Database, Table: name.Table}
		p.tables[name] = t
	}
	return t
}

func (p *progress) pass(e entry) {
	p.next, p.checkpoint, p.at = e.offset+1, e.GetCheckpoint(), max(p.at+1, e.GetPublished())
	for _, tally := range e.GetTables() {
		t := p.table(audit.NameOf(tally))
		t.Changes, t.LastTime = t.GetChanges()+tally.GetCount(), tally.GetLastTime()
		p.changes += tally.GetCount()
	}
}

// follow restores a source and starts its two followers.
func (q *quality) follow(lasting, ctx context.Context, name string) (*source, error) {
	published, err := q.journal.Progress(ctx, name, stageKafka)
	if err != nil {
		return nil, err
	}
	loaded, err := q.journal.Progress(ctx, name, stageHistory)
	if err != nil {
		return nil, err
	}
	s := newSource(name)
	s.published.restore(published)
	s.restoreReadings(published)
	if loaded.GetHistoryIdentity() != q.identity {
		loaded = nil
	}
	s.loaded.restore(loaded)
	for _, stored := range published.GetPeriods() {
		if err := s.addPeriod(stored); err != nil {
			return nil, err
		}
	}
	s.noteShapes(published.GetShapes(), true)
	for _, marks := range published.GetPartitions() {
		s.marks[partition{marks.GetTopic(), marks.GetPartition()}] = marks
	}
	topic := q.cfg.Kafka.Namespace.Ledger(name)
	starts, err := q.offsets.starts(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	whole := starts[partition{topic, 0}] == 0
	head, headErr := q.openLedger(lasting, s, &s.published, whole)
	tail, tailErr := q.openLedger(lasting, s, &s.loaded, whole)
	if err := cmp.Or(headErr, tailErr); err != nil {
		return nil, err
	}
	q.repeat(lasting, "follow the ledger of "+name, 100*time.Millisecond, (&publishedFollower{q: q, source: s, ledger: head}).step)
	q.repeat(lasting, "audit the history of "+name, 200*time.Millisecond, (&historyFollower{q: q, source: s, ledger: tail}).step)
	return s, nil
}
