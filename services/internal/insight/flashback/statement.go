package flashback

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// table writes the statements for one definition.
type table struct {
	*change.Table
	quoted string
	// Of all the columns, written are those that SQL sets, and found those that name a row.
	columns, written, found []*column
	// added are the columns that came later, and fills what every row got in them.
	added []*column
	fills change.Row
	// kept names the columns that an update neither writes nor may let MySQL stamp.
	kept     []string
	computes bool
	insert   string
	children []child
}

func newTable(v *version, now *mysql.Writing) (*table, error) {
	t := &table{Table: v.Table, quoted: mysql.QuoteTable(v.Shard)}
	var names []string
	for i, c := range v.Columns {
		writing, present := now.Columns[c.Name]
		if !present && !c.Invisible { // a generated key can be hidden from the catalogue
			return nil, fmt.Errorf("the table has no column %s now", c.Name)
		}
		column, err := newColumn(c, i, writing)
		if err != nil {
			return nil, err
		}
		if t.columns = append(t.columns, column); slices.Contains(v.Key, i) {
			t.found = append(t.found, column)
		}
		if !writing.Generated && c.Protection == "" {
			t.written, names = append(t.written, column), append(names, column.quoted)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the table has no column that SQL can write")
	}
	for _, name := range slices.Sorted(maps.Keys(now.Columns)) {
		if quoted := mysql.QuoteName(name); now.Columns[name].OnUpdate && !slices.Contains(names, quoted) {
			t.kept = append(t.kept, quoted)
		}
		t.computes = t.computes || now.Columns[name].Generated
	}
	for _, a := range v.added {
		column, err := newColumn(a.Column, len(t.added), now.Columns[a.Name])
		switch {
		case err != nil:
			return nil, err
		case column.Generated:
			continue
		case a.fill == nil:
			t.fills.AddNull()
		default:
			t.fills.AddValue([]byte(*a.fill))
		}
		t.added, names = append(t.added, column), append(names, column.quoted)
	}
	t.insert = "INSERT INTO " + t.quoted + " (" + strings.Join(names, ", ") + ") VALUES ("
	return t, nil
}

// checkNames refuses what SQL has no escape for: a terminal would act on it, and
// the client drops a carriage return.
func (t *table) checkNames() error {
	names := append([]string{t.quoted, t.insert}, t.kept...)
	for _, c := range t.found {
		names = append(names, c.Name)
	}
	for _, c := range t.children {
		names = append(append(names, c.Child.String()), c.ChildColumns...)
	}
	if strings.ContainsFunc(strings.Join(names, ""), func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		return errors.New("its name, a column's or a child's has a control character, which a script cannot hold safely")
	}
	return nil
}

// odd reports whether strict mode might refuse a row, although MySQL has stored it.
func (t *table) odd(row *change.Row) bool {
	errorValue := func(row *change.Row, columns []*column) bool {
		return slices.ContainsFunc(columns, func(c *column) bool {
			return c.Type == change.Enum && row.State(c.index) == change.Value && len(row.Value(c.index)) == 0
		})
	}
	return row.Len() > 0 && (t.computes || len(row.Exact()) > 0 || errorValue(row, t.written) || errorValue(&t.fills, t.added))
}

// statement is SQL being written. After an error it goes on, and is then thrown away.
type statement struct {
	text []byte
	err  error
}

func (s *statement) add(texts ...string) {
	for _, text := range texts {
		s.text = append(s.text, text...)
	}
}

func (s *statement) set(text []byte, err error) {
	if s.text = text; s.err == nil {
		s.err = err
	}
}

// write adds the statement that turns one row into another, where either may have
// no cells. It changes one row, or none if that is not as expected. It reports
// false, and adds nothing, if the rows differ only in what MySQL computes.
func (t *table) write(s *statement, from, to *change.Row) bool {
	switch {
	case from.Len() == 0:
		s.add(t.insert)
		for i, c := range t.written {
			if i > 0 {
				s.add(", ")
			}
			s.set(c.appendValue(s.text, to))
		}
		for _, c := range t.added {
			s.add(", ")
			s.set(c.appendValue(s.text, &t.fills))
		}
		s.add(")")
		return true
	case to.Len() == 0:
		s.add("DELETE FROM ", t.quoted)
		t.where(s, from)
		for _, c := range t.added {
			s.add(" AND ")
			s.set(c.appendEquals(s.text, &t.fills, false))
		}
	case !slices.ContainsFunc(t.written, func(c *column) bool { return !c.same(from, to) }):
		return false
	default:
		s.add("UPDATE ", t.quoted)
		separator := " SET "
		for _, c := range t.written {
			if c.OnUpdate || !c.same(from, to) {
				s.add(separator, c.quoted, " = ")
				s.set(c.appendValue(s.text, to))
				separator = ", "
			}
		}
		for _, name := range t.kept {
			s.add(", ", name, " = ", name)
		}
		t.where(s, from)
	}
	t.childless(s, from, to)
	s.add(" LIMIT 1")
	return true
}

func (t *table) where(s *statement, row *change.Row) {
	separator := " WHERE "
	for _, c := range t.found {
		s.add(separator)
		s.set(c.appendEquals(s.text, row, true))
		separator = " AND "
	}
	for _, c := range t.written {
		if !slices.Contains(t.found, c) {
			s.add(separator)
			s.set(c.appendEquals(s.text, row, len(t.found) == 0 && len(row.Value(c.index)) < digestFrom && c.Charset != ""))
			separator = " AND "
		}
	}
}
