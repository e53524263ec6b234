package flashback

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// table writes the statements for one definition.
type table struct {
	*change.Table
	quoted string
	// written are the columns that SQL sets, and found those that name a row.
	written, found []*column
	insert         string
	children       []child
}

// child is a foreign key through which deleting a row would change others.
type child struct {
	from    string
	columns []string
	parents []*column
}

func newTable(t *change.Table, now *mysql.Writing, keys []mysql.ForeignKey) (*table, error) {
	compiled := &table{Table: t, quoted: mysql.QuoteTable(t.Shard)}
	byName := map[string]*column{}
	var names []string
	for i, c := range t.Columns {
		writing, present := now.Columns[c.Name]
		if !present && !c.Invisible { // a generated key can be hidden from the catalogue
			return nil, fmt.Errorf("the table has no column %s now", c.Name)
		}
		column, err := newColumn(c, i, writing)
		if err != nil {
			return nil, err
		}
		if byName[strings.ToLower(c.Name)] = column; slices.Contains(t.Key, i) {
			compiled.found = append(compiled.found, column)
		}
		if !writing.Generated && c.Protection == "" {
			compiled.written, names = append(compiled.written, column), append(names, column.quoted)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the table has no column that SQL can write")
	}
	compiled.insert = "INSERT INTO " + compiled.quoted + " (" + strings.Join(names, ", ") + ") VALUES ("
	for _, key := range keys {
		c := child{from: mysql.QuoteTable(key.Child)}
		for i, name := range key.ParentColumns {
			c.columns, c.parents = append(c.columns, mysql.QuoteName(key.ChildColumns[i])), append(c.parents, byName[strings.ToLower(name)])
		}
		if (key.DeletesChild || key.ClearsChild) && !slices.Contains(c.parents, nil) {
			compiled.children = append(compiled.children, c)
		}
	}
	return compiled, nil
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
		s.add(")")
		return true
	case to.Len() == 0:
		s.add("DELETE FROM ", t.quoted)
		t.where(s, from)
		t.childless(s, from)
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
		t.where(s, from)
	}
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

// childless keeps a delete from cascading to rows that came later.
func (t *table) childless(s *statement, row *change.Row) {
	for _, c := range t.children {
		// The inner table lets a key refer to its own.
		s.add(" AND NOT EXISTS (SELECT 1 FROM (SELECT 1 FROM ", c.from)
		separator := " WHERE "
		for i, parent := range c.parents {
			s.add(separator, c.columns[i], " = ")
			s.set(parent.appendValue(s.text, row))
			separator = " AND "
		}
		s.add(" LIMIT 1) AS children)")
	}
}
