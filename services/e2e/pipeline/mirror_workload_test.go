package pipeline_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

var mirrorSeed = flag.Uint64("mirror-seed", 1, "the seed of the mirrors' random workload")

// travelTypes are columns to add: a definition, a wider one, and values that both hold.
var travelTypes = []struct {
	definition, wider string
	values            []string
}{
	{"INT NOT NULL DEFAULT 7", "BIGINT NOT NULL DEFAULT 8", []string{"0", "-5", "2147483647"}},
	{"VARCHAR(9) DEFAULT 'it''s'", "TEXT", []string{"NULL", "''", `'é"\\'`}},
	{"DECIMAL(6,2) DEFAULT 1.5", "DECIMAL(12,4)", []string{"NULL", "-0.01", "9999.99"}},
	{"DATETIME NOT NULL DEFAULT '2020-02-02'", "DATETIME(3) NOT NULL DEFAULT '2021-01-01'", []string{"'0000-00-00'", "'1000-01-01'", "'9999-12-31 23:59:59'"}},
	{"VARBINARY(4)", "BLOB", []string{"NULL", "x'00ff'", "''"}},
}

// travelKeys are the tables' primary keys, over id and name.
var travelKeys = []string{", PRIMARY KEY (id)", ", PRIMARY KEY (name, id)", ""}

const travelRows = 250

// traveller writes the statements of a workload whose tables change shape and name.
type traveller struct {
	*rand.Rand
	// tables has the type of each table's added columns.
	tables map[string]map[string]int
	named  int
}

func anyOf[V any](w *traveller, m map[string]V) string {
	return slices.Sorted(maps.Keys(m))[w.IntN(len(m))]
}

func (w *traveller) setup() (script string) {
	for i, key := range travelKeys {
		table := fmt.Sprint("t", i)
		w.tables[table] = map[string]int{}
		script += fmt.Sprintf("CREATE TABLE %s (id INT NOT NULL, name VARCHAR(9) NOT NULL, v INT%s); INSERT INTO %[1]s SELECT i, CONCAT('n', i %% 7), i %% 3 FROM %[3]s;\n",
			table, key, numbersBelow(travelRows))
	}
	return script
}

func (w *traveller) write() string {
	table := anyOf(w, w.tables)
	set := fmt.Sprint("v = ", w.IntN(3))
	for _, column := range slices.Sorted(maps.Keys(w.tables[table])) {
		if values := travelTypes[w.tables[table][column]].values; w.IntN(2) == 0 {
			set += ", " + column + " = " + values[w.IntN(len(values))]
		}
	}
	id := w.IntN(travelRows + 20)
	where := fmt.Sprintf(" WHERE id BETWEEN %d AND %d", id, id+w.IntN(6))
	switch w.IntN(6) {
	case 0:
		return "DELETE FROM " + table + where + " LIMIT 2"
	case 1:
		return fmt.Sprintf("UPDATE IGNORE %s SET id = %d - id, name = UPPER(name)%s", table, travelRows+20, where)
	case 2, 3:
		return fmt.Sprintf("REPLACE INTO %s SET id = %d, name = 'n%d', %s", table, id, id%7, set)
	default:
		return "UPDATE " + table + " SET " + set + where
	}
}

// ddl keeps the tables' names unless it may move them.
func (w *traveller) ddl(mayMove bool) string {
	table := anyOf(w, w.tables)
	columns, alter := w.tables[table], "ALTER TABLE "+table
	w.named++
	fresh := fmt.Sprint("c", w.named)
	switch dice, other := w.IntN(12), anyOf(w, w.tables); {
	case mayMove && dice == 0:
		return "TRUNCATE " + table
	case mayMove && dice == 1:
		delete(w.tables, table)
		w.tables[fresh] = columns
		return "RENAME TABLE " + table + " TO " + fresh
	case mayMove && dice == 2 && other != table:
		w.tables[table], w.tables[other] = w.tables[other], columns
		return fmt.Sprintf("RENAME TABLE %s TO aside, %s TO %[1]s, aside TO %[2]s", table, other)
	case len(columns) == 0 || dice < 7:
		columns[fresh] = w.IntN(len(travelTypes))
		return alter + " ADD " + fresh + " " + travelTypes[columns[fresh]].definition + []string{"", " FIRST", " AFTER id"}[w.IntN(3)]
	case dice < 9:
		column := anyOf(w, columns)
		columns[fresh] = columns[column]
		delete(columns, column)
		return alter + " CHANGE " + column + " " + fresh + " " + travelTypes[columns[fresh]].wider
	default:
		column := anyOf(w, columns)
		delete(columns, column)
		return alter + " DROP " + column
	}
}

type recordedInstant struct {
	at     time.Time
	tables map[string][]oracle.Row
}

// record runs a few statements, and notes what MySQL holds after them.
func (w *traveller) record(p *pipe, writer *session, mayMove bool) recordedInstant {
	for range 4 {
		writer.exec(w.write())
	}
	if w.IntN(5) == 0 {
		writer.exec(w.ddl(mayMove))
	}
	held := recordedInstant{at: time.Now()}
	var err error
	held.tables, err = oracle.Select(p.t.Context(), p.mysql.DB, p.name)
	must(p.t, err)
	return held
}

func TestMirrorsEqualMySQLNowAndAtAHundredInstants(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	w := &traveller{Rand: rand.New(rand.NewPCG(*mirrorSeed, 0)), tables: map[string]map[string]int{}}
	p.exec(w.setup())
	writer, store := p.session(p.name), p.mirrorStore()
	writer.exec("SET sql_mode = ''")
	slowly := []string{"--start", "snapshot", "--snapshot-chunk-rows", "5", "--snapshot-rate", "25"}
	capture, loader := p.capture(slowly...), p.loader(p.mirrorArgs()...)

	// Capture is killed three times and the loader once, each when the mirrors have moved and while a snapshot runs.
	var early, later []recordedInstant
	var reached uint64
	for kill := range 4 {
		eventually(t, func() error {
			early = append(early, w.record(p, writer, false))
			all, err := store.Overview(t.Context())
			if err != nil || len(all.Tables) < len(travelKeys) || all.Tables[0].Sources[p.source].GSN < reached+30 {
				return fmt.Errorf("the mirrors have not moved (%w)", err)
			}
			if reached = all.Tables[0].Sources[p.source].GSN; !slices.ContainsFunc(all.Tables, func(t mirror.Table) bool { return isWhole(t) != nil }) {
				t.Fatal("the snapshots were over before the kills")
			}
			return nil
		})
		if kill == 3 {
			loader.Kill()
			loader = p.loader(p.mirrorArgs()...)
		} else {
			capture.Kill()
			capture = p.capture(slowly...)
		}
	}
	capture.Kill()
	p.capture("--start", "snapshot", "--snapshot-chunk-rows", "50")
	early = append(early, w.record(p, writer, false))
	p.awaitMirrors(store, isWhole)

	// A second loader takes over from one that dies at work.
	p.loader(p.mirrorArgs()...)
	for len(later) < 100 {
		if later = append(later, w.record(p, writer, true)); len(later) == 60 {
			loader.Kill()
		}
	}
	tables := p.awaitMirrors(store, isWhole)
	if diff := oracle.Diff(later[len(later)-1].tables, p.mirroredRows(store, tables, p.name)); diff != "" {
		t.Errorf("the mirrors differ from MySQL:\n%s", diff)
	}
	for _, table := range tables {
		p.expectViewsAgree(table)
	}
	for n, held := range later {
		past, names := map[string][]oracle.Row{}, slices.Sorted(maps.Keys(held.tables))
		for i, table := range names {
			var refusal string
			if i == n%len(names) {
				past[table], refusal = p.asofRows(p.name+"."+table, held.at)
			} else if r := p.pastRows(store, change.Name{Database: p.name, Table: table}, held.at, past); r != nil {
				refusal = r.String()
			}
			if refusal != "" {
				t.Fatalf("instant %d: %s", n, refusal)
			}
		}
		if diff := oracle.Diff(held.tables, past); diff != "" {
			t.Fatalf("instant %d differs from what MySQL held:\n%s", n, diff)
		}
	}
	p.expectToldOrRefused(store, early)
}

// expectToldOrRefused takes instants within the first snapshots, of which some can be told.
func (p *pipe) expectToldOrRefused(store *mirror.Store, instants []recordedInstant) {
	var told int
	for n, held := range slices.Backward(instants) {
		for table, want := range held.tables {
			past := map[string][]oracle.Row{}
			if refusal := p.pastRows(store, change.Name{Database: p.name, Table: table}, held.at, past); refusal != nil {
				if !strings.Contains(refusal.Reason, "first snapshot") || refusal.Earliest == 0 {
					p.t.Errorf("early instant %d: %v", n, refusal)
				}
			} else if told++; oracle.Diff(map[string][]oracle.Row{table: want}, past) != "" {
				p.t.Fatalf("early instant %d differs from what MySQL held:\n%s", n, oracle.Diff(map[string][]oracle.Row{table: want}, past))
			}
		}
	}
	if p.t.Logf("%d tables were told at %d instants within the first snapshots", told, len(instants)); told == 0 {
		p.t.Error("no instant within a first snapshot could be told")
	}
}
