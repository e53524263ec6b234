package quality

import (
	"fmt"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	queued   = tidemarkv1.Snapshot_STATE_QUEUED
	running  = tidemarkv1.Snapshot_STATE_RUNNING
	finished = tidemarkv1.Snapshot_STATE_DONE
)

// scene is a replica with one source, which has the table db.t. In it a gsn is also a time.
type scene struct {
	*quality
	t *testing.T
	s *source
}

func newScene(t *testing.T) *scene {
	c := &scene{quality: &quality{cfg: Config{AutoHeal: true}, discovered: time.Now(), historySeen: time.Now()}, t: t, s: newSource("main")}
	c.sources, c.incidents, c.s.current = []*source{c.s}, &incidents{byID: map[string]*tidemarkv1.Incident{}}, true
	c.incidents.view.Store(new(incidentView{healed: map[sourceTable][]stretch{}, refreshed: time.Now()}.with(nil, nil)))
	c.started.Store(true)
	c.pass(0, &tidemarkv1.LedgerEntry{Selection: &tidemarkv1.Selection{Tables: []*tidemarkv1.TableName{tableName(named("db.t"))}}, Shapes: []*tidemarkv1.Shape{shaped("id", "db.t")}})
	return c
}

// pass follows an entry that ends at a gsn, and returns the first snapshots that it abandons.
func (c *scene) pass(gsn uint64, e *tidemarkv1.LedgerEntry) int {
	c.t.Helper()
	before := c.s.published.checkpoint
	if e.Checkpoint == nil {
		e.Checkpoint = &tidemarkv1.Checkpoint{Epoch: 1}
	}
	e.Checkpoint.Gsn, e.Checkpoint.Time, e.Checkpoint.Watermark = gsn, int64(gsn), int64(gsn)
	e.FirstGsn = max(e.GetFirstGsn(), before.GetGsn()+1)
	entries := []entry{{LedgerEntry: e, before: before, whole: true}}
	abandoned := len(c.s.abandoned(entries[0]))
	if err := (&publishedFollower{q: c.quality, source: c.s, ledger: &ledger{pending: entries}}).pass(entries, new(findings)); err != nil {
		c.t.Fatal(err)
	}
	return abandoned
}

func (c *scene) report(gsn uint64, s *tidemarkv1.Snapshot) {
	c.t.Helper()
	s.Table, s.Shard = tableName(named("db.t")), tableName(named("db.t"))
	c.pass(gsn, &tidemarkv1.LedgerEntry{Snapshots: []*tidemarkv1.Snapshot{s}})
}

func (c *scene) store(incidents ...*tidemarkv1.Incident) {
	for _, i := range incidents {
		i.Updated = timestamp(max(change.MicrosOf(time.Now()), micros(c.incidents.byID[i.GetId()].GetUpdated())+1))
	}
	c.incidents.merge(incidents, time.Now())
}

func (c *scene) expect(code, stage string, until change.Micros) *tidemarkv1.ReadyResponse {
	c.t.Helper()
	answer, err := c.answer(c.t.Context(), question{tables: []string{"db.t"}, stage: stage, until: until})
	if err != nil || answer.GetCode() != code {
		c.t.Fatalf("at %d the stage %s is not %s: %v, %v", until, stage, code, answer, err)
	}
	return answer
}

func unloggedAt(gsn uint64) *tidemarkv1.Incident {
	return &tidemarkv1.Incident{
		Id: fmt.Sprint(gsn), Kind: kindUnlogged, State: stateOpen, Stage: stageCapture, Source: "main", Database: "db", Table: "t",
		Epoch: 1, FirstGsn: gsn, LastGsn: gsn, SnapshotAfterGsn: gsn, FirstTime: timestamp(change.Micros(gsn)), LastTime: timestamp(change.Micros(gsn)),
	}
}

func (c *scene) snapshot(number, begin, end uint64) {
	c.t.Helper()
	c.report(end, &tidemarkv1.Snapshot{Number: number, State: finished, QueuedTime: int64(begin), BeginGsn: begin, BeginTime: int64(begin), EndGsn: end, EndTime: int64(end)})
	c.s.settle(c.s.readings[named("db.t")], &tidemarkv1.Sweep{Epoch: 1, Number: number, End: &tidemarkv1.Point{Epoch: 1, Gsn: end, Time: int64(end)}})
	c.store(c.healedIncidents(true)...)
}

func TestOnlyASnapshotThatBeganAfterAnIncidentHealsIt(t *testing.T) {
	c := newScene(t)
	c.store(unloggedAt(10))
	c.snapshot(1, 9, 20)
	c.expect(CodeWaiting, stageCapture, 20)
	if len(c.wanted(c.s)) != 1 {
		t.Fatal("no other snapshot is wanted")
	}
	c.report(21, &tidemarkv1.Snapshot{Number: 2, State: queued, QueuedTime: 21, Problem: "access denied"})
	c.expect(CodeNeedsOperator, stageCapture, 20)
	if len(c.wanted(c.s)) != 0 {
		t.Fatal("a third snapshot is wanted")
	}
	c.snapshot(2, 21, 30)
	c.expect(CodeReady, stageCapture, 9)
	c.expect(CodeNeedsOperator, stageCapture, 29)
	c.expect(CodeReady, stageCapture, 30)
}

func TestAnIncidentThatIsBeingHealedDoesNotWiden(t *testing.T) {
	same := []*tidemarkv1.Incident{unloggedAt(10)}
	if toWiden(same, unloggedAt(20), position{1, 9}) != 0 || toWiden(same, unloggedAt(20), position{1, 10}) != -1 {
		t.Error("a snapshot that began at 10, and only that, must close the incident to later notices")
	}
	if same = append(same, unloggedAt(20), unloggedAt(30)); toWiden(same, unloggedAt(40), position{1, 35}) != maxOpen-1 {
		t.Error("open incidents have no bound")
	}
}

func TestThousandsOfHealingsKeepAnswersSmall(t *testing.T) {
	c := newScene(t)
	c.expiry.retention.Keep = 100 * 365 * 24 * time.Hour
	for n := uint64(1); n <= 3000; n++ {
		c.store(unloggedAt(10 * n))
		c.snapshot(n, 10*n+1, 10*n+5)
	}
	if a := c.expect(CodeReady, stageCapture, 30_005); len(a.GetUnproved()) != maxListedStretches || a.GetUnprovedCount() != 3000 || len(a.GetIncidents()) > 0 {
		t.Errorf("the answer lists %d of %d stretches", len(a.GetUnproved()), a.GetUnprovedCount())
	}
	c.expect(CodeNeedsOperator, stageCapture, 1004)
	c.expect(CodeReady, stageCapture, 1005)

	// One that begins before the last was healed continues its stretch.
	c.store(unloggedAt(30_003))
	c.snapshot(3001, 30_006, 30_010)
	if a := c.expect(CodeReady, stageCapture, 30_010); a.GetUnprovedCount() != 3000 || len(c.s.readings[named("db.t")].GetDone()) > keptReadings {
		t.Errorf("there are %d stretches", a.GetUnprovedCount())
	}
	c.expect(CodeNeedsOperator, stageCapture, 30_007)
}

func TestAFirstSnapshotNeverEndsInSilence(t *testing.T) {
	first := func(state tidemarkv1.Snapshot_State) []*tidemarkv1.Snapshot {
		return []*tidemarkv1.Snapshot{{Number: 1, State: state, First: true, Table: tableName(named("db.t")), Shard: tableName(named("db.t"))}}
	}
	cancel := []*tidemarkv1.SnapshotAnswer{{Request: "x", Shards: []*tidemarkv1.TableName{tableName(named("db.t"))}}}
	for name, test := range map[string]struct {
		entry     *tidemarkv1.LedgerEntry
		abandoned int
		code      string
	}{
		"cancelled":    {&tidemarkv1.LedgerEntry{Snapshots: first(tidemarkv1.Snapshot_STATE_CANCELLED), Answers: cancel}, 1, CodeReady},
		"retired":      {&tidemarkv1.LedgerEntry{Checkpoint: &tidemarkv1.Checkpoint{Epoch: 1, Retired: 5}}, 1, CodeReady},
		"new epoch":    {&tidemarkv1.LedgerEntry{Checkpoint: &tidemarkv1.Checkpoint{Epoch: 2}}, 1, CodeReady},
		"not listed":   {&tidemarkv1.LedgerEntry{AllSnapshots: true}, 1, CodeReady},
		"listed again": {&tidemarkv1.LedgerEntry{AllSnapshots: true, Snapshots: first(running)}, 0, CodeWaiting},
		"dropped":      {&tidemarkv1.LedgerEntry{Snapshots: first(tidemarkv1.Snapshot_STATE_CANCELLED), Shapes: []*tidemarkv1.Shape{shaped("", "db.t")}}, 0, CodeReady},
	} {
		t.Run(name, func(t *testing.T) {
			c := newScene(t)
			c.pass(1, &tidemarkv1.LedgerEntry{Snapshots: first(queued)})
			c.expect(CodeWaiting, stageCapture, 1)
			if got := c.pass(5, test.entry); got != test.abandoned {
				t.Errorf("%d snapshots call for an incident, want %d", got, test.abandoned)
			}
			c.expect(test.code, stageCapture, 1) // as the scene stores no incident
		})
	}
}

func TestExpiredEntriesMayHaveQueuedSnapshots(t *testing.T) {
	c := newScene(t)
	other := &tidemarkv1.Snapshot{Number: 1, State: running, Table: tableName(named("db.u")), Shard: tableName(named("db.u"))}
	busy := func() *tidemarkv1.Checkpoint {
		return &tidemarkv1.Checkpoint{Epoch: 1, Snapshots: &tidemarkv1.SnapshotProgress{Running: []*tidemarkv1.Snapshot{other}}}
	}
	c.pass(20, &tidemarkv1.LedgerEntry{FirstGsn: 10, Checkpoint: busy()})
	c.expect(CodeWaiting, stageCapture, 20)
	c.pass(21, &tidemarkv1.LedgerEntry{AllSnapshots: true, Snapshots: []*tidemarkv1.Snapshot{other}, Checkpoint: busy()})
	c.expect(CodeReady, stageCapture, 20)
}

func TestWhichStagesSufferAnIncident(t *testing.T) {
	for want, i := range map[string]*tidemarkv1.Incident{
		"[mirror]":                               {Kind: "differs", Stage: stageMirror},
		"[history mirror]":                       {Kind: kindAltered, Stage: stageHistory},
		"[kafka group:g]":                        {Kind: kindMissing, Stage: stageKafka},
		"[capture kafka history mirror group:g]": {Kind: kindUnlogged, Stage: stageCapture},
	} {
		var got []string
		for _, stage := range []string{stageCapture, stageKafka, stageHistory, stageMirror, "group:g"} {
			if suffers(stage, i) {
				got = append(got, stage)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%v withholds %v, want %s", i, got, want)
		}
	}
}

func TestWhatAStandingAcknowledgementCovers(t *testing.T) {
	for _, c := range []struct {
		pattern, kind, name string
		covers              bool
	}{
		{"db.t*", kindUnlogged, "db.t1", true}, {"db.t*", kindUnlogged, "db.u", false}, {"db.t*", kindUnlogged, "db", false},
		{"db.*", kindUnlogged, "db", true}, {"db.*", kindUnlogged, "", false}, {"*.t", kindUnlogged, "", false}, {"*.*", kindUnlogged, "", true},
		{"db.t", kindPartial, "db.t", true}, {"*.*", kindGap, "db.t", false}, {"*.*", kindIncomplete, "db.t", false}, {"*.*", kindAltered, "db.t", false},
	} {
		pattern, err := change.ParsePattern(c.pattern, false)
		i := &tidemarkv1.Incident{Kind: c.kind, Database: named(c.name).Database, Table: named(c.name).Table}
		if err != nil || (acknowledgement{pattern: pattern}).covers(i) != c.covers {
			t.Errorf("%+v does not hold: %v", c, err)
		}
	}
}
