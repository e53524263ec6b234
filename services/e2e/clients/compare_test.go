package clients_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// column is what MySQL says of one.
type column struct {
	name, dataType   string
	precision, scale int
	size             int // of a BINARY
	unsigned         bool
	labels           []string
}

// database is MySQL's own account of one.
type database struct {
	name    string
	columns map[string][]column
	rows    map[string][]oracle.Row
}

var quotedLabel = regexp.MustCompile(`'((?:[^']|'')*)'`)

func selectDatabase(ctx context.Context, name string) (*database, error) {
	d := &database{name: name, columns: map[string][]column{}}
	var table, fullType string
	var c column
	err := oracle.Query(ctx, mysql.DB, []any{&table, &c.name, &c.dataType, &fullType, &c.precision, &c.scale, &c.size}, func() error {
		c.unsigned, c.labels = strings.Contains(fullType, " unsigned"), nil
		for _, label := range quotedLabel.FindAllStringSubmatch(fullType, -1) {
			c.labels = append(c.labels, strings.ReplaceAll(label[1], "''", "'"))
		}
		d.columns[table] = append(d.columns[table], c)
		return nil
	}, `SELECT table_name, column_name, data_type, column_type, IFNULL(numeric_precision, 0), COALESCE(numeric_scale, datetime_precision, 0),
			IFNULL(character_octet_length, 0)
		FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
		WHERE table_schema = ? AND table_type = 'BASE TABLE' ORDER BY ordinal_position`, name)
	if err == nil {
		d.rows, err = oracle.Select(ctx, mysql.DB, name)
	}
	return d, err
}

// only returns the part of a database that is one table.
func (d *database) only(table string) *database {
	return &database{d.name, map[string][]column{table: d.columns[table]}, map[string][]oracle.Row{table: d.rows[table]}}
}

// seen is a change as a client gave it, or the client's complaint about it.
type seen struct {
	ID, Database, Table string
	Before, After       cells
	Error               string
}

func (s *seen) gsn() int {
	n, _ := strconv.Atoi(s.ID[strings.LastIndexByte(s.ID, '/')+1:])
	return n
}

// cells is a row in a client's own terms. A value that is not a string is its JSON.
type cells map[string]*cell

type cell string

func (c *cell) UnmarshalJSON(text []byte) error {
	if bytes.IndexByte(text, '\\') >= 0 && text[0] == '"' {
		return json.Unmarshal(text, (*string)(c))
	}
	*c = cell(bytes.Trim(text, `"`))
	return nil
}

func parseLines[T any](t *testing.T, output []byte) (lines []T) {
	t.Helper()
	for line := range bytes.Lines(output) {
		var parsed T
		if err := json.Unmarshal(line, &parsed); err != nil {
			t.Fatalf("%v in %.300q", err, line)
		}
		lines = append(lines, parsed)
	}
	return lines
}

// compare replays changes, which checks each value of every before image, and
// compares what is left with SELECT.
func (d *database) compare(changes []seen, spoken dialect) error {
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b seen) int { return cmp.Compare(a.gsn(), b.gsn()) })
	readings := map[string]map[string]func(string) string{}
	for table, columns := range d.columns {
		readings[table] = map[string]func(string) string{}
		for _, c := range columns {
			readings[table][c.name] = spoken.text(c)
		}
	}
	var replay oracle.Replay
	for _, s := range changes {
		if s.Error != "" {
			return fmt.Errorf("the client refused %s of %s: %.500s", s.ID, s.Table, s.Error)
		}
		if err := replay.Apply(s.Table, s.Before.row(readings[s.Table]), s.After.row(readings[s.Table])); err != nil {
			return fmt.Errorf("change %s: %w", s.ID, err)
		}
	}
	// Taking SELECT's rows away costs a quarter of what oracle.Diff would.
	for table, rows := range d.rows {
		for _, row := range rows {
			if err := replay.Apply(table, spoken.heldOf(row, d.columns[table]), nil); err != nil {
				return fmt.Errorf("a row of SELECT's is missing: %w", err)
			}
		}
	}
	if diff := oracle.Diff(nil, replay.Tables()); diff != "" {
		return errors.New(diff)
	}
	return nil
}

func (c cells) row(readings map[string]func(string) string) oracle.Row {
	row := make(oracle.Row, len(c))
	for name, value := range c {
		if row[name] = (*string)(value); value != nil && readings[name] != nil {
			row[name] = new(readings[name](string(*value)))
		}
	}
	return row
}

// heldOf returns a row of SELECT's, with NULL for what the format is known not to hold.
func (d dialect) heldOf(row oracle.Row, columns []column) oracle.Row {
	for _, c := range columns {
		if d.loses != nil && row[c.name] != nil && d.loses(c, *row[c.name]) {
			row = maps.Clone(row)
			row[c.name] = nil
		}
	}
	return row
}

// expect fails unless a client read the database correctly. On the value cases it
// also shows that the comparison would have noticed a wrong reading.
func (d *database) expect(t *testing.T, changes []seen, spoken dialect) {
	t.Helper()
	must(t, d.compare(changes, spoken))
	t.Logf("%d changes of %d tables agree with SELECT", len(changes), len(d.rows))
	if d.name != "cases" || len(d.rows) == 1 {
		return
	}
	for _, planted := range damages {
		at := slices.IndexFunc(changes, planted.where)
		if at < 0 {
			t.Fatalf("there is no place for %s", planted.name)
		}
		victim := changes[at]
		victim.Before, victim.After = maps.Clone(victim.Before), maps.Clone(victim.After)
		if d.compare(slices.Concat(changes[:at], planted.instead(victim), changes[at+1:]), spoken) == nil {
			t.Errorf("the comparison passes %s", planted.name)
		}
	}
}

var damages = []struct {
	name    string
	where   func(seen) bool
	instead func(seen) []seen
}{
	{"a lost delete", func(s seen) bool { return s.Table == "keyless" && s.After == nil }, func(seen) []seen { return nil }},
	{"a lost insert", inserted("logged_wide_bit", "2"), func(seen) []seen { return nil }},
	{"a repeated row", func(s seen) bool { return s.Table == "keyless" && s.Before == nil }, func(s seen) []seen { return []seen{s, s} }},
	{"a row of another table", inserted("read_wide_bit", "1"), func(s seen) []seen {
		s.Table = "logged_wide_bit"
		return []seen{s}
	}},
	{"an empty text for NULL", inserted("logged_blob_and_text_bytes", "4"), func(s seen) []seen {
		s.After["s"] = new(cell(""))
		return []seen{s}
	}},
	{"a missing column", inserted("logged_blob_and_text_bytes", "4"), func(s seen) []seen {
		delete(s.After, "s")
		return []seen{s}
	}},
	{"a float of six digits", inserted("read_float_precision", "1"), func(s seen) []seen {
		s.After["f"] = new(cell("16777200"))
		return []seen{s}
	}},
	{"a wrong before image", func(s seen) bool { return s.Table == "ordinary" && s.Before != nil && s.After != nil }, func(s seen) []seen {
		s.Before["name"] = new(cell("other"))
		return []seen{s}
	}},
}

func inserted(table string, id cell) func(seen) bool {
	return func(s seen) bool { return s.Table == table && s.Before == nil && *s.After["id"] == id }
}
