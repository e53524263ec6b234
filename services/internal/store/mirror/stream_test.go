package mirror

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

var (
	engine      *embedded.ClickHouse
	deployments atomic.Int64
)

func TestMain(m *testing.M) {
	embedded.RunChildIfAsked()
	if err := withEngine(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withEngine(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tidemark-mirror-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if engine, err = embedded.StartClickHouse(context.Background(), embedded.ClickHouseConfig{Dir: dir, Log: zap.NewNop()}); err != nil {
		return err
	}
	defer engine.Kill()
	m.Run()
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stream stands in for capture and the loader: it writes history and a ledger.
type stream struct {
	t       testing.TB
	store   *Store
	history *history.Store
	source  string
	// last is the last change, whose time goes up by a millisecond with each transaction.
	last    change.Change
	since   change.Micros
	block   *history.Block
	open    *tidemarkv1.LedgerEntry
	entries []Entry
}

func newStream(t testing.TB) *stream {
	t.Helper()
	cfg, err := clickhouse.ParseURL(engine.URL(fmt.Sprintf("m%03d", deployments.Add(1))), "")
	must(t, err)
	s := &stream{t: t, since: change.MicrosOf(time.Now().Add(-time.Hour))}
	s.history, err = history.Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(s.history.Close)
	must(t, s.history.Migrate(t.Context()))
	s.store, err = Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(s.store.Close)
	return s.sibling("main")
}

// sibling returns another source of the same deployment.
func (s *stream) sibling(source string) *stream {
	return &stream{
		t: s.t, store: s.store, history: s.history, source: source, since: s.since, block: history.NewBlock(),
		last: change.Change{ID: change.ID{Source: source, Epoch: 1}, Time: s.since}, open: &tidemarkv1.LedgerEntry{FirstGsn: 1},
	}
}

// begin starts a transaction, and returns its time.
func (s *stream) begin() change.Micros {
	s.last.UOW++
	s.last.Time += 1000
	return s.last.Time
}

// absent stands for a value that the log left out.
var absent = new(string)

func imageOf(values []*string) (row change.Row) {
	for _, value := range values {
		switch value {
		case absent:
			row.AddAbsent()
		case nil:
			row.AddNull()
		default:
			row.AddValue([]byte(*value))
		}
	}
	return row
}

func (s *stream) add(c change.Change) {
	s.last.GSN++
	c.ID, c.UOW, c.Time, c.CommitTime = s.last.ID, s.last.UOW, s.last.Time, s.last.Time
	s.block.Add(&c)
	var images change.Images
	var sum topic.Tally
	images.Render(&c)
	sum.Add(&c, &images)
	var tally *tidemarkv1.TableTally
	for _, t := range s.open.GetTables() {
		if t.GetDatabase() == c.Table.Name.Database && t.GetTable() == c.Table.Name.Table {
			tally = t
		}
	}
	if tally == nil {
		tally = &tidemarkv1.TableTally{Database: c.Table.Name.Database, Table: c.Table.Name.Table}
		s.open.Tables = append(s.open.Tables, tally)
	}
	tally.Count, tally.IdentitySum = tally.GetCount()+1, tally.GetIdentitySum()+sum.Identity
	switch {
	case c.Op == change.Gap:
		tally.Gaps++
	case c.Op == change.Statement:
		tally.Statements++
	case !c.After.Whole():
		tally.Partials++
	}
}

func (s *stream) row(op change.Op, table *change.Table, before, after []*string) {
	s.add(change.Change{Op: op, Table: table, Before: imageOf(before), After: imageOf(after)})
}

func (s *stream) notice(op change.Op, name, shard change.Name, effect *change.Effect) {
	s.add(change.Change{Op: op, Table: change.NoticeTable(name, shard), Effect: effect})
}

func (s *stream) define(def change.Definition) *change.Table {
	table, err := change.NewTable(def)
	must(s.t, err)
	return table
}

// create adds a table's CREATE TABLE, in a transaction of its own.
func (s *stream) create(def change.Definition) *change.Table {
	s.begin()
	s.notice(change.DDL, def.Name, def.Shard, &change.Effect{Empty: true, Table: &def})
	return s.define(def)
}

func tableName(n change.Name) *tidemarkv1.TableName {
	return &tidemarkv1.TableName{Database: n.Database, Table: n.Table}
}

// beginSnapshot returns the function that reports it done.
func (s *stream) beginSnapshot(table *change.Table) (done func(*change.Table)) {
	gsn, at := s.last.GSN, int64(s.last.Time)
	report := func(state tidemarkv1.Snapshot_State, table *change.Table) {
		s.open.Snapshots = append(s.open.Snapshots, &tidemarkv1.Snapshot{
			State: state, Table: tableName(table.Name), Shard: tableName(table.Shard), BeginGsn: gsn, BeginTime: at,
			EndGsn: s.last.GSN, EndTime: int64(s.last.Time), Definition: table.Stored(),
		})
	}
	report(tidemarkv1.Snapshot_STATE_RUNNING, table)
	return func(table *change.Table) { report(tidemarkv1.Snapshot_STATE_DONE, table) }
}

// publish ends a ledger entry.
func (s *stream) publish() {
	s.open.Source, s.open.Published = s.source, int64(s.last.Time)
	s.open.Checkpoint = &tidemarkv1.Checkpoint{Epoch: s.last.Epoch, Gsn: s.last.GSN, Time: int64(s.last.Time), Watermark: int64(s.last.Time), Since: int64(s.since)}
	s.entries = append(s.entries, Entry{s.open, int64(len(s.entries))})
	s.open = &tidemarkv1.LedgerEntry{FirstGsn: s.last.GSN + 1}
}

// load puts what was added in history.
func (s *stream) load() {
	must(s.t, s.history.Insert(s.t.Context(), s.block))
	s.block.Reset()
}

// running is a keeper with its lifetime.
type running struct {
	*Keeper
	t    testing.TB
	ctx  context.Context
	stop func()
}

func (s *stream) keep(cfg Config) running {
	if cfg.Patterns == nil {
		cfg.Patterns = []string{"*.*"}
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	k, err := s.store.Keep(ctx, cfg, zap.NewNop())
	must(s.t, err)
	r := running{k, s.t, ctx, func() { cancel(); k.Wait() }}
	s.t.Cleanup(r.stop)
	return r
}

// follow plans a stream's entries up to an offset.
func (k running) follow(s *stream, upTo int) {
	if from := int(k.Follow(s.source)); from < upTo {
		k.Plan(s.source, s.entries[from:upTo]...)
	}
}

// until steps the keeper until its status meets a condition, and that is saved.
func (k running) until(met func(Status) bool) {
	k.t.Helper()
	for started := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		status := k.Status()
		if must(k.t, k.Step(k.ctx)); met(status) {
			return
		}
		if waited := time.Since(started); waited > 2*time.Minute || waited > 15*time.Second && len(status.Troubled) > 0 {
			k.mu.Lock()
			defer k.mu.Unlock()
			for name, w := range k.state.work {
				k.t.Errorf("%s has %d tasks: %s", name, len(w.Queue), w.Trouble)
			}
			k.t.Fatalf("the keeper stands at %+v", status)
		}
	}
}

func isIdle(s Status) bool { return len(s.Queued) == 0 && len(s.Troubled) == 0 }

// sync publishes, loads and applies all that a stream has.
func (k running) sync(s *stream) {
	k.t.Helper()
	k.offer(s)
	k.until(isIdle)
}

func (k running) offer(s *stream) {
	s.publish()
	s.load()
	k.follow(s, len(s.entries))
}

func (s *stream) table(name change.Name) Table {
	s.t.Helper()
	table, err := s.store.Table(s.t.Context(), name)
	must(s.t, err)
	return table
}

func (s *stream) query(query string) string {
	s.t.Helper()
	answer, err := engine.Query(s.t.Context(), query)
	must(s.t, err)
	return answer
}

func (s *stream) expect(query, want string) {
	s.t.Helper()
	if got := s.query(query); got != want {
		s.t.Errorf("%s\ngives %q\n want %q", query, got, want)
	}
}

// texts makes a row, in which "NULL" and "ABSENT" stand for those.
func texts(values ...any) (row []*string) {
	for _, value := range values {
		switch value {
		case "NULL":
			row = append(row, nil)
		case "ABSENT":
			row = append(row, absent)
		default:
			row = append(row, new(fmt.Sprint(value)))
		}
	}
	return row
}

func keyed(table string, columns ...change.Column) change.Definition {
	name := change.Name{Database: "shop", Table: table}
	return change.Definition{Name: name, Shard: name, Columns: append([]change.Column{{Name: "id", Type: change.Int}}, columns...), Key: []int{0}}
}
