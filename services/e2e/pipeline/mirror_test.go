package pipeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

func (p *pipe) mirrorArgs(more ...string) []string {
	return append([]string{"--mirror", p.name + "*.*"}, more...)
}

func (p *pipe) mirrorStore() *mirror.Store {
	p.t.Helper()
	cfg, err := clickhouse.ParseURL(p.clickhouse.URL(p.name), "")
	must(p.t, err)
	store, err := mirror.Open(p.t.Context(), cfg)
	must(p.t, err)
	p.t.Cleanup(store.Close)
	return store
}

// awaitMirrors waits until every mirror has all that MySQL has done so far, and meets any further conditions.
func (p *pipe) awaitMirrors(store *mirror.Store, conditions ...func(mirror.Table) error) (tables []mirror.Table) {
	p.t.Helper()
	now := change.MicrosOf(time.Now())
	eventually(p.t, func() error {
		all, err := store.Overview(p.t.Context())
		if tables = all.Tables; err != nil || all.Sources[p.source].Watermark < now {
			return fmt.Errorf("the mirrors are at %+v (%w)", all.Sources, err)
		}
		for _, t := range tables {
			if t.Sources[p.source].Watermark < now {
				return fmt.Errorf("%s is at %+v: %s", t.Name, t.Sources, t.Trouble)
			}
			for _, condition := range conditions {
				if err := condition(t); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return tables
}

func isWhole(t mirror.Table) error {
	for _, shard := range t.Shards {
		if shard.NeedsSnapshotAfter != nil {
			return fmt.Errorf("%s needs a snapshot after %s", shard.Name, shard.NeedsSnapshotAfter)
		}
	}
	return nil
}

// mirroredRows returns the current rows of a database's physical tables, as oracle.Select does.
func (p *pipe) mirroredRows(store *mirror.Store, tables []mirror.Table, database string) map[string][]oracle.Row {
	p.t.Helper()
	rows := map[string][]oracle.Row{}
	for _, t := range tables {
		for _, shard := range t.Shards {
			if shard.Name.Database != database {
				continue
			}
			must(p.t, store.Rows(p.t.Context(), t, shard, mirror.Filter{}, func(r *mirror.Row) error {
				row := oracle.Row{}
				for i, c := range shard.Definition.Columns {
					row[c.Name] = r.Values[i]
				}
				rows[shard.Name.Table] = append(rows[shard.Name.Table], row)
				return nil
			}))
		}
	}
	return rows
}

// expectViewsAgree checks that the changelog adds up to the table, that the open versions are
// the table, and that the view has the types that the store states.
func (p *pipe) expectViewsAgree(t mirror.Table) {
	p.t.Helper()
	if len(t.Columns) == 0 {
		return
	}
	var names, types []string
	for _, c := range t.Columns {
		names, types = append(names, t.Column(c.Name)), append(types, fmt.Sprintf("toTypeName(any(%s)) = %s", t.Column(c.Name), clickhouse.Quote(typed.ClickHouse(c))))
	}
	row := "_source, _shard_database, _shard_table, toString(tuple(" + strings.Join(names, ", ") + ", _unfit)) AS _whole"
	ask := func(query string) string {
		answer, err := p.clickhouse.Query(p.t.Context(), query)
		must(p.t, err)
		return answer
	}
	for view, other := range map[string]string{t.Changes(): "_sign FROM " + t.Changes(), t.Versions(): "1 FROM " + t.Versions() + " WHERE _valid_to IS NULL"} {
		if differ := ask("SELECT * FROM (SELECT _shard_table, _whole, sum(_times) AS extra FROM (SELECT " + row + ", -1 AS _times FROM " + t.Current() + " UNION ALL SELECT " + row + ", " + other +
			") GROUP BY _source, _shard_database, _shard_table, _whole) WHERE extra != 0 LIMIT 3"); differ != "" {
			p.t.Errorf("%s differs from the table by\n%.1000s", view, differ)
		}
	}
	if got := ask("SELECT [" + strings.Join(types, ", ") + "] FROM " + t.Current()); strings.Contains(got, "0") {
		p.t.Errorf("%s: which of %v have their types: %s", t.Name, names, got)
	}
}

// asof runs the command, and returns what it printed and, if it failed, why.
func (p *pipe) asof(table string, at time.Time, more ...string) (out, refusal string) {
	p.t.Helper()
	binary, err := testbed.Binary()
	must(p.t, err)
	var printed, complaint bytes.Buffer
	cmd := exec.CommandContext(p.t.Context(), binary, append([]string{"asof", table, "--at", at.Format(time.RFC3339Nano), "--clickhouse", p.clickhouse.URL(p.name)}, more...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.t.TempDir(), &printed, &complaint
	if err := cmd.Run(); err != nil {
		return printed.String(), complaint.String() + err.Error()
	}
	return printed.String(), ""
}

func (p *pipe) asofRows(table string, at time.Time, more ...string) (rows []oracle.Row, refusal string) {
	p.t.Helper()
	out, refusal := p.asof(table, at, append(more, "--json")...)
	for line := range strings.Lines(out) {
		var row oracle.Row
		must(p.t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows, refusal
}

// casesThatNeedASnapshot change rows without the log saying how.
var casesThatNeedASnapshot = []string{"foreign-key-cascade", "minimal-row-image", "partition-dropped-and-truncated", "partition-exchanged", "statement-format"}

func TestEveryCaseInTheMirror(t *testing.T) {
	t.Parallel()
	streamed := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	mariaDB := streamed.mysql.Flavour == testbed.MariaDB
	streamed.exec("SET GLOBAL time_zone = '+05:30'")
	shards := []string{"--shards", streamed.name + "_shards_altered_one_by_one.orders_*=" + streamed.name + "_shards_altered_one_by_one.orders"}
	streamed.capture(shards...)
	streamed.loader(streamed.mirrorArgs()...)
	cases := loadCases(t, "values", "transactions", "keys", "schema", "unlogged")
	maps.DeleteFunc(cases, func(name string, c oracle.Case) bool {
		return slices.Contains(unsupportedCases[streamed.mysql.Flavour], name) || mariaDB && strings.Contains(c.SQL, "gtid_next")
	})
	ends := map[string]time.Time{} // one case puts all tables in doubt from then on
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		c := cases[name]
		if mariaDB && name == "statement-format" { // it logs whole seconds, so the doubt would reach back
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		}
		if database := streamed.runCase(c); mariaDB { // the recorded rows are MySQL's
			var err error
			c.Want, err = oracle.Select(t.Context(), streamed.mysql.DB, database)
			must(t, err)
			cases[name] = c
		}
		ends[name] = time.Now()
	}

	check := func(p *pipe, tables []mirror.Table, store *mirror.Store, at map[string]time.Time, refused []string) {
		for name, c := range cases {
			database := streamed.caseDatabase(name)
			var refusals []*mirror.Refusal
			past := map[string][]oracle.Row{}
			for _, table := range tables {
				if table.Name.Database == database && len(table.Shards) > 0 {
					p.expectViewsAgree(table)
					refusals = append(refusals, p.pastRows(store, table.Name, at[name], past))
				}
			}
			if slices.ContainsFunc(refusals, func(r *mirror.Refusal) bool { return r != nil }) {
				if !slices.Contains(refused, name) {
					t.Errorf("%s: refused: %v", name, refusals)
				}
				continue
			}
			if diff := oracle.Diff(c.Want, p.mirroredRows(store, tables, database)) + oracle.Diff(c.Want, past); diff != "" {
				t.Errorf("%s in %s:\n%s", name, p.name, diff)
			}
		}
	}
	store := streamed.mirrorStore()
	check(streamed, streamed.awaitMirrors(store, isWhole), store, ends, casesThatNeedASnapshot)

	snapshotted := newPipe(t, streamed.mysql)
	snapshotted.capture(append(shards, "--include", streamed.name+"*.*", "--start", "snapshot", "--snapshot-chunk-rows", "2")...)
	snapshotted.loader("--mirror", "*.*")
	store = snapshotted.mirrorStore()
	tables := snapshotted.awaitMirrors(store, isWhole)
	now := time.Now()
	for name := range ends {
		ends[name] = now
	}
	if snapshotted.awaitMirrors(store); len(tables) < len(cases) {
		t.Fatalf("there are %d mirrors of %d cases", len(tables), len(cases))
	}
	check(snapshotted, tables, store, ends, nil)
}

// pastRows adds a table's rows at an instant to those of a database, unless that is refused.
func (p *pipe) pastRows(store *mirror.Store, name change.Name, at time.Time, rows map[string][]oracle.Row) *mirror.Refusal {
	p.t.Helper()
	table, err := store.Table(p.t.Context(), name)
	must(p.t, err)
	past, refusal := table.At(change.MicrosOf(at)), table.Check(change.MicrosOf(at))
	if refusal == nil {
		refusal, err = store.CheckRows(p.t.Context(), past, nil)
		must(p.t, err)
	}
	if refusal != nil {
		return refusal
	}
	must(p.t, store.PastRows(p.t.Context(), past, nil, func(r *mirror.PastRow) error {
		row := oracle.Row{}
		for i, c := range past.Columns {
			row[c.Name] = r.Values[i]
		}
		rows[r.Shard.Table] = append(rows[r.Shard.Table], row)
		return nil
	}))
	return nil
}
