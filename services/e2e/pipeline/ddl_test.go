package pipeline_test

import (
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	ddlSeed  = flag.Uint64("ddl-seed", 1, "the seed of the test with random DDL")
	ddlSteps = flag.Int("ddl-steps", 40, "how many random DDL statements that test runs")
)

// TestMatrixRandomDDLWithRestarts leaves capture down for several statements at
// a time, so that the server's present definitions would be the wrong ones.
func TestMatrixRandomDDLWithRestarts(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	p.execIn("", "CREATE DATABASE "+p.name+"_marks; CREATE TABLE "+p.name+"_marks.marks (n INT PRIMARY KEY)")
	session, err := p.mysql.DB.Conn(t.Context())
	must(t, err)
	defer session.Close()
	w := &ddlWriter{pipe: p, session: session, random: rand.New(rand.NewPCG(*ddlSeed, 1))}
	w.run("USE " + p.name + "; SET sql_mode = '', time_zone = '+00:00'")
	generator := oracle.NewRandomDDL(*ddlSeed, p.mysql.Flavour == testbed.MariaDB)
	generator.Tame = true

	var capture *testbed.Service
	restarts := 0
	for step := range *ddlSteps {
		switch turn := w.random.IntN(4) == 0; {
		case step == 0:
			// The first tables are read from the server, and the rest come from the log.
			for range 3 {
				_, err := generator.Run(t.Context(), session)
				must(t, err)
			}
			capture = p.capture()
			p.awaitCapture()
		case turn && capture == nil:
			capture, restarts = p.capture(), restarts+1
		case turn:
			if capture.Exited() {
				t.Fatal("capture ended by itself")
			}
			capture.Kill()
			capture = nil
		}
		statement, err := generator.Run(t.Context(), session)
		must(t, err)
		w.writeAfter(statement)
	}
	if capture == nil {
		p.capture()
	}
	p.awaitCapture()
	rows := w.checkPublished()
	t.Logf("%d rows were published over %d statements and %d restarts", rows, *ddlSteps, restarts)
	if rows < 3**ddlSteps {
		t.Error("too few rows were written")
	}
}

// ddlWriter changes rows between DDL statements, and leaves the tables empty for the next.
type ddlWriter struct {
	*pipe
	session *sql.Conn
	random  *rand.Rand
	// selected has what SELECT gave at each mark, and causes the statement before it.
	selected []map[string][]oracle.Row
	causes   []string
}

func (w *ddlWriter) run(statements string) {
	w.t.Helper()
	if _, err := w.session.ExecContext(w.t.Context(), statements); err != nil {
		w.t.Fatalf("%v\nin: %s", err, statements)
	}
}

func (w *ddlWriter) writeAfter(statement string) {
	w.run("SET foreign_key_checks = 0")
	for _, verb := range []string{"INSERT IGNORE", "UPDATE IGNORE"} {
		for table, assignments := range w.assignments() {
			w.run(verb + " " + table + " SET " + strings.Join(assignments, ", "))
		}
		tables, err := oracle.Select(w.t.Context(), w.mysql.DB, w.name)
		must(w.t, err)
		w.selected, w.causes = append(w.selected, tables), append(w.causes, statement)
		w.run(fmt.Sprintf("INSERT INTO %s_marks.marks VALUES (%d)", w.name, len(w.selected)))
	}
	for table := range w.assignments() {
		w.run("DELETE FROM " + table)
	}
	w.run("SET foreign_key_checks = 1")
}

// assignments gives each column a value of its own, so that one under the wrong name shows.
func (w *ddlWriter) assignments() map[string][]string {
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	all := map[string][]string{}
	var table, column, kind string
	var generated bool
	must(w.t, oracle.Query(w.t.Context(), w.mysql.DB, []any{&table, &column, &kind, &generated}, func() error {
		n := 1 + w.random.IntN(250)
		value := fmt.Sprintf("'%d'", n)
		switch {
		case generated:
			value = "DEFAULT"
		case kind == "enum" || kind == "set":
			value = fmt.Sprint(1 + n%2)
		case strings.HasPrefix(kind, "date") || kind == "timestamp":
			value = fmt.Sprintf("'2020-01-01 01:02:03.456' + INTERVAL %d DAY", n)
		case strings.HasSuffix(kind, "char") || strings.HasSuffix(kind, "text"):
			value = fmt.Sprintf("CONCAT(%d, IF(%d, '', 'é'))", n, n%2)
		case kind == "uuid":
			value = fmt.Sprintf("'123e4567-e89b-12d3-a456-%012d'", n)
		case strings.HasPrefix(kind, "inet"):
			value = fmt.Sprintf("'%s%d'", map[string]string{"inet4": "10.0.0.", "inet6": "fe80::"}[kind], n)
		}
		all[quote(table)] = append(all[quote(table)], quote(column)+" = "+value)
		return nil
	}, `SELECT table_name, column_name, data_type, IFNULL(generation_expression, '') != '' FROM information_schema.columns
		WHERE table_schema = ? ORDER BY table_name, ordinal_position`, w.name))
	return all
}

// checkPublished replays the topics, requires what SELECT gave at each mark, and returns the number of rows.
func (w *ddlWriter) checkPublished() (rows int) {
	var replay oracle.Replay
	marks := 0
	isEmpty := func(_ string, rows []oracle.Row) bool { return len(rows) == 0 }
	for i, m := range (&evidence{kafka: w.published()}).kafkaByGSN() {
		switch {
		case m.Tidemark.GSN != uint64(i+1):
			w.t.Fatalf("change %d has the number %d", i+1, m.Tidemark.GSN)
		case len(m.Data) == 0:
		case m.Database == w.name:
			must(w.t, replayPublished(&replay, m))
			rows++
		default:
			want, got := w.selected[marks], replay.Tables()
			maps.DeleteFunc(want, isEmpty)
			maps.DeleteFunc(got, isEmpty)
			if diff := oracle.Diff(want, got); diff != "" {
				w.t.Fatalf("after %s\nthe topic differs from SELECT:\n%s", w.causes[marks], diff)
			}
			marks++
		}
	}
	if marks != len(w.selected) {
		w.t.Fatalf("%d of %d marks were published", marks, len(w.selected))
	}
	return rows
}
