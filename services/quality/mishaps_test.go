package quality

import (
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// cancel has an operator end a snapshot of db.t, and returns how many that abandons.
func (c *scene) cancel(gsn, number uint64) int {
	c.t.Helper()
	name := tableName(named("db.t"))
	return c.pass(gsn, &tidemarkv1.LedgerEntry{
		Snapshots: []*tidemarkv1.Snapshot{{Number: number, State: tidemarkv1.Snapshot_STATE_CANCELLED, Table: name, Shard: name}},
		Answers:   []*tidemarkv1.SnapshotAnswer{{Request: "x", Shards: []*tidemarkv1.TableName{name}}},
	})
}

func TestCancellingAKeylessRedoLeavesItsTableIncomplete(t *testing.T) {
	for want, ranges := range [][]*tidemarkv1.KeyRange{{{}}, nil} {
		c, name := newScene(t), tableName(named("db.t"))
		progress := func(gsn, rows uint64) {
			c.pass(gsn, &tidemarkv1.LedgerEntry{Checkpoint: &tidemarkv1.Checkpoint{Epoch: 1, Snapshots: &tidemarkv1.SnapshotProgress{Running: []*tidemarkv1.Snapshot{
				{Number: 1, State: running, Table: name, Shard: name, QueuedTime: 5, Rows: rows, Ranges: ranges},
			}}}})
		}
		progress(10, 5)
		progress(11, 0) // it begins again
		c.expect(CodeReady, stageCapture, 4)
		if got := c.cancel(12, 1); got != want {
			t.Errorf("with the ranges %v, %d snapshots call for an incident", ranges, got)
		}
		if c.snapshot(2, 13, 20); c.cancel(21, 3) != 0 {
			t.Error("a whole snapshot did not complete the table")
		}
	}
}

func TestATableThatRulesBringInAgainNeedsItsSnapshot(t *testing.T) {
	for name, selections := range map[string][]*tidemarkv1.Selection{
		"included again": {{Exclude: []string{"db.t"}}, {}},
		"another name":   {{Shards: []string{"db.t=db.all"}}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newScene(t)
			c.snapshot(1, 1, 5)
			for _, selection := range selections {
				c.pass(c.s.published.checkpoint.GetGsn()+1, &tidemarkv1.LedgerEntry{Selection: selection})
			}
			if c.cancel(10, 2) != 1 {
				t.Error("its cancellation calls for no incident")
			}
			if c.snapshot(3, 11, 20); c.cancel(21, 4) != 0 {
				t.Error("a redo counts as a first snapshot")
			}
		})
	}
}

func TestOnlyARepairDuringAnExaminationOutdatesIt(t *testing.T) {
	c := newScene(t)
	repair := func(id string, gsn uint64) {
		c.store(&tidemarkv1.Incident{Id: id, Kind: kindMissing, State: stateResolved, Source: "main", Epoch: 1, FirstGsn: gsn, LastGsn: gsn, SpanLastGsn: gsn})
	}
	repair("earlier", 13)
	repaired := c.incidents.watchRepairs(history.Range{Source: "main", Epoch: 1, First: 10, Last: 20})
	if repair("elsewhere", 21); repaired() {
		t.Error("an earlier repair, or one of another range, outdates it")
	}
	if repair("earlier", 13); !repaired() {
		t.Error("a repair of its range does not")
	}
}

func TestALaggingStageReachesTheEndOfAnAcknowledgedStretch(t *testing.T) {
	const second = 1_000_000
	c := newScene(t)
	c.expiry.retention.Keep = 100 * 365 * 24 * time.Hour
	pattern, _ := change.ParsePattern("db.t", false)
	c.incidents.view.Load().acknowledgements = []acknowledgement{{&tidemarkv1.StandingAcknowledgement{Table: "db.t", Reason: "soon", AfterHealing: true}, pattern}}
	for n := uint64(1); n <= 200; n++ { // each cascade comes before the last is healed
		c.store(unloggedAt(n*second - 1))
		c.snapshot(n, n*second+1, (n+1)*second)
	}
	c.s.loaded.checkpoint = &tidemarkv1.Checkpoint{Epoch: 1, Gsn: 195 * second, Watermark: 195 * second}
	if a := c.expect(CodeReady, stageHistory, 100*second); len(a.GetExceptions()) != 1 {
		t.Errorf("the answer is %v", a)
	}
}

func TestOldStretchesAreMergedWithinQuarterHours(t *testing.T) {
	const apart = quarterHour / 4
	stretches := make([]stretch, maxStretches)
	for n := range stretches {
		first := change.Micros(n+3)*apart + 1
		i := unloggedAt(uint64(first))
		i.State, i.HealedTime = stateHealed, timestamp(first+1)
		stretches[n] = stretch{first, first, first + 1, i}
	}
	if got := thinned(stretches[1:], 0); got != nil {
		t.Errorf("below the limit these are merged: %v", got)
	}
	if got := thinned(stretches, 0); len(got) != 2 || micros(got[0].GetFirstTime()) != quarterHour+1 || micros(got[0].GetHealedTime()) != quarterHour+apart+2 {
		t.Errorf("at the limit these are merged: %v", got)
	}
	stretches[0].incident.State = stateAcknowledged
	if got := thinned(stretches[:5], forever); len(got) != 2 {
		t.Error("one that an operator acknowledged keeps the forgotten ones after it apart")
	}
}

func TestWhereGoneRowsAreSought(t *testing.T) {
	name := named("db.t")
	for _, test := range []struct {
		name string
		// History has lost what is up to lost. An earlier sweep, of a snapshot from 10, left unnamed.
		lost            uint64
		filled          uint64
		unnamed         int64
		mirror          bool
		leavesUnnamedTo int64
	}{
		{"a mirror that was whole", 15, 10, 0, true, 0},
		{"and what was unnamed stays so", 15, 10, 12, true, 12},
		{"a new mirror, and history has a copy", 5, 20, 0, false, 0},
		{"a new mirror, and history has none", 15, 20, 0, true, 30},
	} {
		c := newScene(t)
		c.snapshot(1, 10, 12)
		lastDone(c.s.readings[name]).GetSweep().UnnamedUntil = test.unnamed
		c.report(30, &tidemarkv1.Snapshot{Number: 2, State: finished, BeginGsn: 20, BeginTime: 20, EndGsn: 30, EndTime: 30})
		c.lose(test.lost)
		c.mirrors.byName = map[change.Name]*mirror.Table{name: {
			Sources: map[string]mirror.Position{"main": {Epoch: 1, GSN: 30}},
			Shards:  []mirror.Shard{{Source: "main", Name: name, FilledFrom: change.ID{Epoch: 1, GSN: test.filled}}},
		}}
		if w := c.planSweep(c.s, c.s.readings[name]); w.fromMirror != test.mirror || w.fromMirror && w.unnamedUntil != test.leavesUnnamedTo {
			t.Errorf("%s: the mirror is searched: %t, which names no rows up to %d", test.name, w.fromMirror, w.unnamedUntil)
		}
	}
}

// lose has history hold all that is published, but for what has expired up to a time.
func (c *scene) lose(upTo uint64) {
	c.s.loaded.checkpoint, c.mirrors.read = c.s.published.checkpoint, time.Now()
	c.expiry.policies = []policy{{
		keep: func(change.Name) time.Duration { return time.Hour },
		upTo: map[time.Duration]map[string]change.Micros{time.Hour: {"main": change.Micros(upTo)}},
	}}
}

func TestHistoryHasAllOfATableThatWasBroughtInSinceItsOldestRow(t *testing.T) {
	c, name := newScene(t), named("db.t")
	c.s.periods = nil
	c.pass(1, &tidemarkv1.LedgerEntry{Selection: &tidemarkv1.Selection{Exclude: []string{"db.t"}}})
	c.pass(10, &tidemarkv1.LedgerEntry{})
	c.pass(11, &tidemarkv1.LedgerEntry{Selection: new(tidemarkv1.Selection)})
	c.report(30, &tidemarkv1.Snapshot{Number: 1, State: finished, BeginGsn: 11, BeginTime: 11, EndGsn: 30, EndTime: 30})
	for expired, want := range map[uint64]change.Micros{10: 0, 11: 11} {
		c.lose(expired)
		if w := c.planSweep(c.s, c.s.readings[name]); w.lost != want {
			t.Errorf("with history expired up to %d, the table's changes are lost up to %d", expired, w.lost)
		}
	}
}

func TestAChangeOfKeyBeforeTheSweepCallsForAnotherSnapshot(t *testing.T) {
	c, names := newScene(t), change.Names{Name: named("db.t"), Shard: named("db.t")}
	doubts := func(keepsKey bool) int {
		found := &findings{begun: map[*tidemarkv1.Incident]position{}}
		e := entry{LedgerEntry: &tidemarkv1.LedgerEntry{FirstGsn: 31, Checkpoint: &tidemarkv1.Checkpoint{Epoch: 1, Gsn: 31}}}
		notice := audit.Notice{Names: names, Op: change.DDL, GSN: 31, Time: 31, Effect: &change.Effect{From: &names, KeepsKey: keepsKey}}
		(&publishedFollower{q: c.quality, source: c.s}).followRenames(e, []audit.Notice{notice}, found)
		return len(found.incidents)
	}
	swept := doubts(false)
	c.report(30, &tidemarkv1.Snapshot{Number: 1, State: finished, BeginGsn: 20, EndGsn: 30})
	if kept, changed := doubts(true), doubts(false); swept != 0 || kept != 0 || changed != 1 {
		t.Errorf("DDL gave %d incidents with no sweep due, %d if it kept the key and %d if not", swept, kept, changed)
	}
}

func TestAnAcknowledgedIncidentThatGrowsWithdrawsNoAnswer(t *testing.T) {
	c, i := newScene(t), unloggedAt(10)
	i.State, i.Standing, i.Opened = stateAcknowledged, "db.t", timestamp(10)
	c.store(i)
	// The scene has no journal, so the hook must not look for answers to withdraw.
	hook := &announcer{q: c.quality, delivered: map[string]bool{"10/10/incident.open": true, "10/10/incident.acknowledged": true}}
	if err := hook.step(t.Context()); err != nil || len(hook.delivered) != 2 {
		t.Errorf("the events are %v, %v", hook.delivered, err)
	}
	if !mayWithdraw(&tidemarkv1.Incident{Kind: kindAltered, Stage: stageHistory}) {
		t.Error("damage that is found later withdraws nothing")
	}
}
