package decoding_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const exactSuffix = " exactly"

// exactRow adds a cell for each exact value, since two keys can read alike.
func (e rowsEvent) exactRow(image *change.Row) oracle.Row {
	row := e.row(image)
	for column := range e.row(image) {
		row[column+exactSuffix] = nil
	}
	for _, exact := range image.Exact() {
		row[e.plan.Columns[exact.Column].Name+exactSuffix] = &exact.Stored
	}
	return row
}

func holds(row, cells oracle.Row) bool {
	for column, want := range cells {
		got, ok := row[column]
		if ok && ((got == nil) != (want == nil) || got != nil && *got != *want) {
			return false
		}
	}
	return true
}

// patch rebuilds tables from images that may lack columns. A row has only the
// cells that some image gave it.
func patch(t *testing.T, events []rowsEvent) map[string][]oracle.Row {
	t.Helper()
	tables := map[string][]oracle.Row{}
	for _, e := range events {
		for _, c := range e.changes {
			before, after, row := e.exactRow(&c.Before), e.exactRow(&c.After), oracle.Row{}
			if c.Op != change.Insert {
				i := slices.IndexFunc(tables[e.table], func(r oracle.Row) bool { return holds(r, before) })
				if i < 0 {
					t.Fatalf("%s does not hold the before image %s", e.table, before)
				}
				row = tables[e.table][i]
				tables[e.table] = slices.Delete(tables[e.table], i, i+1)
			}
			if c.Op == change.Delete {
				continue
			}
			for column := range before {
				if _, ok := after[column]; !ok {
					t.Fatalf("%s.%s is in the before image, and was not copied to the after image", e.table, column)
				}
			}
			maps.Copy(row, after)
			tables[e.table] = append(tables[e.table], row)
		}
	}
	dropColumns(tables, func(column string) bool { return strings.HasSuffix(column, exactSuffix) })
	return tables
}

func dropColumns(tables map[string][]oracle.Row, drop func(column string) bool) {
	for _, rows := range tables {
		for _, row := range rows {
			maps.DeleteFunc(row, func(column string, _ *string) bool { return drop(column) })
		}
	}
}

// checkPatched requires that images lead to what SELECT gives, apart from some
// columns that the server need not log.
func checkPatched(t *testing.T, events []rowsEvent, unlogged ...string) {
	t.Helper()
	want, got := selected(t), patch(t, events)
	isUnlogged := func(column string) bool { return slices.Contains(unlogged, column) }
	dropColumns(want, isUnlogged)
	dropColumns(got, isUnlogged)
	if diff := oracle.Diff(want, got); diff != "" {
		t.Errorf("the binlog differs from SELECT:\n%s", diff)
	}
}

// virtualOnMariaDB names virtual columns, which MariaDB's partial images may lack.
func virtualOnMariaDB(columns ...string) []string {
	if isMariaDB() {
		return columns
	}
	return nil
}

var partialImages = []string{"MINIMAL", "NOBLOB"}

func TestRandomWorkloadsWithPartialImages(t *testing.T) {
	partial := 0
	eachSeed(t, func(t *testing.T, seed int64) {
		setting := "SET binlog_row_image = " + partialImages[seed%2]
		events := logged(t, slices.Insert(oracle.RandomWorkload(seed, database), 0, setting)...)
		checkPatched(t, events, virtualOnMariaDB("computed")...)
		if slices.ContainsFunc(events, func(e rowsEvent) bool {
			return slices.ContainsFunc(e.changes, func(c *change.Change) bool { return !c.Whole() })
		}) {
			partial++
		}
	})
	if partial == 0 {
		t.Error("every image was whole")
	}
}

// An after image is filled from the before image, which would be wrong if the
// server could leave out a column that changes without being assigned.
func TestColumnsThatChangeThemselvesAreLogged(t *testing.T) {
	for _, image := range partialImages {
		for _, key := range []string{"PRIMARY KEY", ""} {
			t.Run(image+" "+key, func(t *testing.T) {
				checkPatched(t, logged(t, `
					CREATE TABLE t (id INT `+key+`, n INT, body TEXT, triggered TEXT, touched DATETIME ON UPDATE CURRENT_TIMESTAMP,
						v INT AS (n + 1) VIRTUAL, s INT AS (n + 2) STORED, vt TEXT AS (CONCAT(body, n)) VIRTUAL, st TEXT AS (CONCAT(body, n)) STORED,
						vy INT AS (YEAR(touched)) VIRTUAL, sy INT AS (YEAR(touched)) STORED, sg INT AS (LENGTH(triggered)) STORED);
					CREATE TRIGGER count BEFORE UPDATE ON t FOR EACH ROW SET NEW.triggered = CONCAT(OLD.triggered, '+');
					INSERT INTO t (id, n, body, triggered, touched) VALUES (1, 1, 'a', '', '2001-01-01'), (2, 1, 'a', '', '2001-01-01');
					SET binlog_row_image = `+image+`;
					UPDATE t SET n = 2;
					UPDATE t SET body = 'b' WHERE id = 2`), virtualOnMariaDB("v", "vt", "vy")...)
			})
		}
	}
}

func TestDefaultsThatAreNotLoggedAreAbsent(t *testing.T) {
	events := logged(t, `
		CREATE TABLE t (id INT PRIMARY KEY DEFAULT 1, n INT DEFAULT 7, body TEXT);
		SET binlog_row_image = MINIMAL;
		INSERT INTO t VALUES ();
		INSERT INTO t (id, body) VALUES (2, NULL)`)
	want := map[string][]oracle.Row{"t": {{}, {"id": new("2"), "body": nil}}}
	if diff := oracle.Diff(want, patch(t, events)); diff != "" {
		t.Error(diff)
	}
}

func TestRandomEditsOfJSON(t *testing.T) {
	onlyOnMySQL(t)
	const steps = 25
	partial := 0
	eachSeed(t, func(t *testing.T, seed int64) {
		document, edits := oracle.RandomEdits(seed, steps)
		// The trail has SELECT's text after every step, and the step keeps an edit
		// that changes nothing in the log.
		statements := []string{`
			CREATE TABLE t (id INT PRIMARY KEY, other JSON, j JSON, step INT, last JSON); CREATE TABLE trail (step INT, j LONGTEXT);
			INSERT INTO t VALUES (1, '[1]', ` + document + `, 0, JSON_ARRAY(REPEAT('y', 99), 0));
			SET binlog_row_value_options = PARTIAL_JSON`}
		for i, edit := range edits {
			statements = append(statements, fmt.Sprintf(`
				UPDATE t SET j = %s, step = %d, last = JSON_SET(last, '$[1]', %d);
				INSERT INTO trail SELECT step, CAST(j AS CHAR) FROM t`, edit, i+1, i/2))
		}
		events := checkAgainstSelect(t, statements...)[1:]
		if len(events) != 2*steps {
			t.Fatalf("%d steps logged %d events", steps, len(events))
		}
		for i, edit := range edits {
			update, trail := events[2*i], events[2*i+1]
			if got, want := update.changes[0].After.Value(2), trail.changes[0].After.Value(1); string(got) != string(want) {
				t.Fatalf("%s gives\n%.2000s, and in SELECT\n%.2000s", edit, got, want)
			}
			if update.PartialJSON && update.changes[0].Origin.Bytes < 3000 {
				partial++
			}
		}
	})
	if total := steps * int(*seeds); partial < total/2 {
		t.Errorf("only %d of %d updates were logged as edits", partial, total)
	}
}

func TestEditsWithoutTheirDocument(t *testing.T) {
	onlyOnMySQL(t)
	events := logged(t, `
		CREATE TABLE t (id INT PRIMARY KEY, j JSON);
		INSERT INTO t VALUES (1, JSON_OBJECT('a', 1, 'b', JSON_ARRAY(1, 2), 'pad', REPEAT('x', 500)));
		SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON;
		UPDATE t SET j = JSON_REMOVE(JSON_SET(j, '$.a', 'é', '$."c d"', 1.5), '$.b[0]')`)
	const want = `[{"op": "replace", "path": "$.a", "value": "é"}, ` +
		`{"op": "insert", "path": "$.\"c d\"", "value": 1.5, "stored": "0ff60402018105"}, {"op": "remove", "path": "$.b[0]"}]`
	after := &events[1].changes[0].After
	if after.State(1) != change.Absent || !slices.Equal(after.Exact(), []change.Exact{{Column: 1, Stored: want}}) || !json.Valid([]byte(want)) {
		t.Errorf("the cell is %q in state %d, with %v", after.Value(1), after.State(1), after.Exact())
	}
}

func TestCascadesAreLoggedOrFlagged(t *testing.T) {
	events := logged(t, `
		CREATE TABLE parent (id INT PRIMARY KEY);
		CREATE TABLE child (id INT PRIMARY KEY, a INT, b INT,
			FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE, FOREIGN KEY (b) REFERENCES parent (id) ON DELETE SET NULL);
		INSERT INTO parent VALUES (1), (2), (3);
		INSERT INTO child VALUES (1, 1, NULL), (2, 2, 1);
		DELETE FROM parent WHERE id = 1;
		UPDATE parent SET id = 4 WHERE id = 2`)
	complete := oracle.Diff(selected(t), replay(t, events)) == ""
	if complete != (server.Flavour == testbed.MySQL9) {
		t.Errorf("the binlog has the cascaded rows: %t", complete)
	}
	for _, e := range events {
		if e.Cascades == complete {
			t.Errorf("Cascades is %t for the %v of %s", e.Cascades, e.Op, e.table)
		}
	}
}
