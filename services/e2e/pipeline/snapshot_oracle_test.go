package pipeline_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// snapshotsIn returns the last report of each snapshot, in order.
func snapshotsIn(ledger []*tidemarkv1.LedgerEntry) []*tidemarkv1.Snapshot {
	all := map[uint64]*tidemarkv1.Snapshot{}
	for _, entry := range ledger {
		for _, s := range entry.GetSnapshots() {
			all[s.GetNumber()] = s
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *tidemarkv1.Snapshot) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
}

// awaitSnapshots waits until there has been a snapshot, and each satisfies reached.
func (p *pipe) awaitSnapshots(reached func(*tidemarkv1.Snapshot) bool) (all []*tidemarkv1.Snapshot) {
	p.t.Helper()
	eventually(p.t, func() error {
		ledger, err := p.ledger()
		if all = snapshotsIn(ledger); len(all) == 0 {
			return fmt.Errorf("no snapshot: %w", err)
		}
		if i := slices.IndexFunc(all, func(s *tidemarkv1.Snapshot) bool { return !reached(s) }); i >= 0 {
			return fmt.Errorf("a snapshot is still %v", all[i])
		}
		return nil
	})
	return all
}

func snapshotIsOver(s *tidemarkv1.Snapshot) bool {
	return s.GetState() >= tidemarkv1.Snapshot_STATE_DONE
}

// copyOfTable is what a consumer holds who lets the last change of each key win.
type copyOfTable struct {
	// rows has nil for a key that was deleted.
	rows map[string]oracle.Row
	// keyless counts the copies of each row.
	keyless map[string][]oracle.Row
}

// apply fails if a change contradicts what the earlier ones have said of its row.
func (c *copyOfTable) apply(op, key string, before, after oracle.Row) error {
	held, known := c.rows[key]
	image := before
	if op == "SNAPSHOT" {
		image = after
	}
	if known && held == nil && image != nil {
		return fmt.Errorf("the row %s was deleted", key)
	}
	for column, value := range image {
		if mine, has := held[column]; has && (oracle.Row{"": mine}).String() != (oracle.Row{"": value}).String() {
			return fmt.Errorf("the row was %s, and the change says %s", held, image)
		}
	}
	if op == "UPDATE" && held != nil {
		held = maps.Clone(held)
		maps.Copy(held, after)
		after = held
	}
	c.rows[key] = after
	return nil
}

func (c *copyOfTable) applyKeyless(before, after oracle.Row) {
	if copies := c.keyless[before.String()]; before != nil && len(copies) > 0 {
		c.keyless[before.String()] = copies[1:]
	}
	if after != nil {
		c.keyless[after.String()] = append(c.keyless[after.String()], after)
	}
}

// upsertsTo checks that no snapshot row is older or newer than its place in the
// stream, and that the last changes are the rows that are wanted.
func (e *evidence) upsertsTo(database string, want map[string][]oracle.Row) error {
	copies, keys := map[string]*copyOfTable{}, map[uint64]string{}
	for _, m := range e.kafka {
		var key []any
		if err := json.Unmarshal([]byte(m.key), &key); err != nil {
			return err
		}
		if len(key) > 3 {
			keys[m.Tidemark.GSN] = fmt.Sprintf("%q", key[3:])
		}
	}
	for _, row := range e.history {
		if row.Database != database {
			continue
		}
		if copies[row.Table] == nil || row.Op == "TRUNCATE" {
			copies[row.Table] = &copyOfTable{map[string]oracle.Row{}, map[string][]oracle.Row{}}
		}
		var before, after oracle.Row
		err := cmp.Or(json.Unmarshal([]byte(cmp.Or(row.Before, "null")), &before), json.Unmarshal([]byte(cmp.Or(row.After, "null")), &after))
		if key := keys[row.GSN]; key == "" {
			copies[row.Table].applyKeyless(before, after)
		} else if err == nil {
			err = copies[row.Table].apply(row.Op, key, before, after)
		}
		if err != nil {
			return fmt.Errorf("%s of %s at gsn %d: %w", row.Op, row.Table, row.GSN, err)
		}
	}
	got := map[string][]oracle.Row{}
	for table := range want {
		if c := copies[table]; c != nil {
			got[table] = slices.DeleteFunc(slices.Collect(maps.Values(c.rows)), func(row oracle.Row) bool { return row == nil })
			got[table] = append(got[table], slices.Concat(slices.Collect(maps.Values(c.keyless))...)...)
		}
	}
	if diff := oracle.Diff(want, got); diff != "" {
		return fmt.Errorf("the copy of %s differs from MySQL:\n%s", database, diff)
	}
	return nil
}

// verifyCopy waits for the snapshots, and compares what they and the stream give with MySQL's SELECT.
func (p *pipe) verifyCopy() *evidence {
	p.t.Helper()
	p.awaitCapture()
	p.awaitSnapshots(snapshotIsOver)
	e := p.gather()
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, p.name)
	must(p.t, cmp.Or(err, e.check(), e.upsertsTo(p.name, want)))
	return e
}

func TestTheSnapshotOracleFailsOnPlantedDamage(t *testing.T) {
	t.Parallel()
	row := func(v string) string { return `{"id":"1","v":"` + v + `"}` }
	for complaint, history := range map[string][]stored{
		"the change says": {{Op: "UPDATE", Before: row("old"), After: row("new")}, {Op: "SNAPSHOT", After: row("old")}},
		"the row was":     {{Op: "SNAPSHOT", After: row("new")}, {Op: "UPDATE", Before: row("old"), After: row("new")}},
		"was deleted":     {{Op: "DELETE", Before: row("new")}, {Op: "SNAPSHOT", After: row("new")}},
		"differs":         {{Op: "SNAPSHOT", After: row("old")}},
	} {
		e := &evidence{kafka: []published{{key: `["main","d","t","1"]`}}, history: history}
		for i := range history {
			history[i].Database, history[i].Table = "d", "t"
		}
		err := e.upsertsTo("d", map[string][]oracle.Row{"t": {{"id": new("1"), "v": new("new")}}})
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want a complaint of %q, got %v", complaint, err)
		}
	}
}
