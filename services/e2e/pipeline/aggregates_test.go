package pipeline_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// aggregates are queries by name, in which @ stands for the pipe's database.
type aggregates map[string]string

// declare returns the loader's arguments for some aggregates.
func (p *pipe) declare(all aggregates) []string {
	text := "aggregates:\n"
	for name, query := range all {
		quoted, _ := json.Marshal(strings.ReplaceAll(query, "@", p.name))
		text += fmt.Sprintf("  - name: %s\n    query: %s\n", name, quoted)
	}
	path := filepath.Join(p.t.TempDir(), "tidemark.yaml")
	must(p.t, os.WriteFile(path, []byte(text), 0o600))
	return []string{"--config", path}
}

func (p *pipe) awaitAggregates() {
	p.t.Helper()
	p.awaitMirrors(p.mirrorStore(), isWhole)
}

// expectAggregates does not wait for the views themselves, so it also shows that positions are not ahead of them.
func (p *pipe) expectAggregates(all aggregates) {
	p.t.Helper()
	p.awaitAggregates()
	p.compareAggregates(all)
}

func (p *pipe) compareAggregates(all aggregates) {
	p.t.Helper()
	for name, query := range all {
		if difference := p.aggregateDifference(name, query); difference != "" {
			p.t.Errorf("%s: %s\n%s", name, query, difference)
		}
	}
}

func (p *pipe) aggregateDifference(name, query string) string {
	p.t.Helper()
	session, err := p.mysql.DB.Conn(p.t.Context())
	must(p.t, err)
	defer session.Close()
	// In strict mode, DATE of a zero date is NULL.
	const settings = "SET sql_mode = %s, time_zone = %s"
	_, err = session.ExecContext(p.t.Context(), fmt.Sprintf(settings, "'ONLY_FULL_GROUP_BY'", "'+00:00'"))
	must(p.t, err)
	defer session.ExecContext(p.t.Context(), fmt.Sprintf(settings, "DEFAULT", "DEFAULT")) //nolint:errcheck // the next user of a broken connection finds out
	rows, err := session.QueryContext(p.t.Context(), strings.ReplaceAll(query, "@", p.name))
	must(p.t, err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	must(p.t, err)
	cells, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	var want, got []string
	for rows.Next() {
		must(p.t, rows.Scan(targets...))
		want = append(want, spellGroup(columns, cells))
	}
	must(p.t, rows.Err())

	for line := range strings.Lines(p.query("SELECT * FROM @_@." + name + " FORMAT JSONEachRow")) {
		var row map[string]any
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		must(p.t, decoder.Decode(&row))
		unfit, _ := row["_unfit"].(map[string]any)
		for i, c := range columns {
			value, selected := row[c.Name()]
			if !selected {
				return "the view lacks " + c.Name()
			} else if value == nil {
				value = unfit[c.Name()]
			}
			cells[i] = sql.NullString{String: fmt.Sprint(value), Valid: value != nil}
		}
		got = append(got, spellGroup(columns, cells))
	}
	slices.Sort(want)
	if slices.Sort(got); slices.Equal(got, want) {
		return ""
	}
	only := func(these, others []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(row string) bool { return slices.Contains(others, row) })
	}
	return fmt.Sprintf("of %d rows only MySQL has %.700s\nof %d only the view has %.700s", len(want), fmt.Sprint(only(want, got)), len(got), fmt.Sprint(only(got, want)))
}

var anySpelling = strings.NewReplacer("é", "e", "ß", "ss")

// spellGroup allows for MySQL's own error in a sum of floats, and in a column named loose for any spelling of a group.
func spellGroup(columns []*sql.ColumnType, cells []sql.NullString) (text string) {
	for i, cell := range cells {
		kind := columns[i].DatabaseTypeName()
		number, isNumber := new(big.Rat).SetString(cell.String)
		switch {
		case !cell.Valid:
			text += "NULL"
		case isNumber && (kind == "DOUBLE" || kind == "FLOAT"):
			value, _ := number.Float32()
			text += fmt.Sprint(value)
		case isNumber && (kind == "DECIMAL" || strings.Contains(kind, "INT")):
			text += strings.TrimRight(number.FloatString(40), "0")
		case columns[i].Name() == "loose":
			text += fmt.Sprintf("%q", anySpelling.Replace(strings.ToLower(cell.String)))
		default:
			text += fmt.Sprintf("%q", cell.String)
		}
		text += "|"
	}
	return text
}

func TestAggregatesOutliveLargeValuesAndTheirOwnMistakes(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, g INT, f DOUBLE, n INT); INSERT INTO t VALUES (1, 1, 0.1, 1), (2, 1, 5e-324, 2), (3, 2, -0.25, 3)")
	all := aggregates{
		"floats": "SELECT g, SUM(f) AS f FROM @.t GROUP BY g", "other": "SELECT COUNT(*) AS c, SUM(n) AS n FROM @.t",
	}
	loader := p.loader(p.declare(all)...)
	p.expectAggregates(all)
	totals := p.query("SELECT name FROM system.tables WHERE database = '@_@' AND name LIKE '_totals_floats%'")
	p.query("CREATE TABLE @.late ENGINE = Memory AS SELECT * FROM @_@." + totals)

	p.exec("INSERT INTO t VALUES (4, 1, 1e300, 4), (5, 1, 1e17, 5)")
	p.expectAggregates(all)
	p.exec("DELETE FROM t WHERE id > 2")
	p.expectAggregates(all)
	p.expectQuery("SELECT * FROM @_@.floats", "1\t0.1")

	// This is what a paused loader would insert.
	p.query("INSERT INTO @_@." + totals + " SELECT * FROM @.late")
	p.expectAggregates(all)
	p.query("INSERT INTO @_@." + totals + " SELECT * REPLACE (version + 1000 AS version) FROM @.late")
	if p.aggregateDifference("floats", all["floats"]) == "" {
		t.Error("planted damage goes unnoticed")
	}
	p.query("DROP TABLE @_@." + totals)
	p.exec("UPDATE t SET f = f * 2")
	p.expectAggregates(all)

	expectFailure := func(view string, phrases ...string) {
		t.Helper()
		_, err := p.clickhouse.Query(t.Context(), "SELECT * FROM "+p.name+"_"+p.name+"."+view)
		expectPhrases(t, fmt.Sprint(err), phrases...)
	}
	p.exec("ALTER TABLE t DROP f; UPDATE t SET n = n + 1")
	p.expectAggregates(aggregates{"other": all["other"]})
	expectFailure("floats", "aggregate floats", "has no column `f`")
	expectPhrases(t, loader.Log(), "has no column `f`")
	p.exec("ALTER TABLE t ADD f DECIMAL(5,2) DEFAULT 1.25, DROP n, ADD n INT DEFAULT 9")
	p.expectAggregates(all)

	must(t, loader.Stop())
	all = aggregates{"floats": "SELECT id, AVG(f) AS mean FROM @.t WHERE id > 1 GROUP BY id"}
	p.loader(p.declare(all)...)
	p.expectAggregates(all)
	p.awaitQuery("SELECT countIf(name = 'other'), countIf(name LIKE '_totals%') FROM system.tables WHERE database = '@_@'", "0\t1")
}

// TestAggregatesGroupLettersAsMySQLDoes also has names that could break out of their quotes.
func TestAggregatesGroupLettersAsMySQLDoes(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	const table, letter = "`it's {a:b} ?`", "`_sign`"
	p.capture()
	all := aggregates{"letters": "SELECT " + letter + " AS `a\\``?`, COUNT(*) AS n, SUM(id) AS codes FROM @." + table + " GROUP BY 1"}
	p.loader(p.declare(all)...)
	values := []string{"(2000, 'ss'), (2001, 'AE'), (2002, 'oe'), (2003, 'a '), (2004, ''), (2005, 'ij'), (2006, '数'), (2007, '😀'), (2008, '😁')"}
	for _, codes := range [][2]int{{0, 0x17F}, {0x386, 0x3CE}, {0x400, 0x45F}, {0x490, 0x491}} {
		for code := codes[0]; code <= codes[1]; code++ {
			values = append(values, fmt.Sprintf("(%d, _utf8mb4 x'%x')", code, string(rune(code))))
		}
	}
	p.exec("CREATE TABLE " + table + " (id INT PRIMARY KEY, " + letter + " VARCHAR(5) CHARSET utf8mb4); INSERT INTO " + table + " VALUES " + strings.Join(values, ","))
	p.awaitAggregates()
	if difference := p.aggregateDifference("letters", "SELECT COUNT(*) AS n, SUM(id) AS codes FROM @."+table+" GROUP BY "+letter); difference != "" {
		t.Error(difference)
	}
}
