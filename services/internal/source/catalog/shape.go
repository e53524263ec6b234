package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// shape is all of a table that later DDL can bring to bear on its definition.
// Once sealed it is immutable.
type shape struct {
	// Charset is the default for new columns. It and Engine are empty if not known.
	Charset string   `json:"charset,omitempty"`
	Engine  string   `json:"engine,omitempty"`
	Columns []column `json:"columns"`
	// Indexes are in the server's order, which decides the key of a table without a primary one.
	Indexes []index `json:"indexes,omitempty"`
	// Versioned marks MariaDB's system versioning.
	Versioned bool `json:"versioned,omitempty"`
	// Period has the columns of MariaDB's application-time period: start, then end.
	Period []string `json:"period,omitempty"`

	table   *Table
	encoded string
}

type column struct {
	change.Column
	Virtual       bool `json:"virtual,omitempty"`
	AutoIncrement bool `json:"auto_increment,omitempty"`
	// Generated marks a column that is computed, from those in Inputs. Another has there
	// the columns that its default is computed from.
	Generated bool     `json:"generated,omitempty"`
	Inputs    []string `json:"inputs,omitempty"`
	Zerofill  bool     `json:"zerofill,omitempty"`
	// Digits has the M and D of FLOAT(M,D), which rounds, and the 2 of YEAR(2).
	Digits []int `json:"digits,omitempty"`
	// RowEnd marks the end of a versioned row's life, which is part of each unique key.
	RowEnd bool `json:"row_end,omitempty"`
	// StandIns says that Labels has only the right number of them.
	StandIns bool `json:"stand_ins,omitempty"`
}

// sameName compares the names of columns, indexes and constraints.
func sameName(a, b string) bool { return strings.EqualFold(a, b) }

func findColumn(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return sameName(c.Name, name) })
}

func errNoColumn(name string) error {
	return fmt.Errorf("it names the column `%s`, which the catalogue does not have", name)
}

// seal checks a shape, and derives what the log would say of it.
func (s *shape) seal(d Dialect) error {
	if len(s.Columns) == 0 {
		return errors.New("it leaves the table without columns")
	}
	t := &Table{}
	seen := map[string]bool{}
	for _, c := range s.Columns {
		if seen[strings.ToLower(c.Name)] {
			return fmt.Errorf("it gives the table a second column `%s`", c.Name)
		}
		seen[strings.ToLower(c.Name)] = true
		t.Columns = append(t.Columns, c.logged())
	}
	for _, x := range s.Indexes {
		for _, p := range x.Parts {
			if p.Column != "" && !seen[strings.ToLower(p.Column)] {
				return errNoColumn(p.Column)
			}
		}
		if x.Hash && x.Doubtful {
			return errDoubtfulIndex
		}
		if x.Hash {
			t.Hidden++
		}
	}
	var err error
	if t.Key, err = s.key(d); err != nil {
		return err
	}
	if s.Versioned {
		end := slices.IndexFunc(s.Columns, func(c column) bool { return c.RowEnd })
		if end < 0 {
			for _, name := range []string{"row_start", "row_end"} {
				t.Columns = append(t.Columns, change.Column{Name: name, Type: change.Timestamp, Scale: 6})
			}
			end = len(t.Columns) - 1
		}
		if t.Key != nil && !slices.Contains(t.Key, end) {
			t.Key = append(t.Key, end)
		}
	}
	encoded, err := json.Marshal(s)
	s.table, s.encoded = t, string(encoded)
	return err
}

func (c column) logged() change.Column {
	logged := c.Column
	if c.Charset == binaryCharset && isString(c.Type) {
		logged.Type, logged.Charset = binaryTypes[c.Type], ""
	}
	return logged
}

// hasGeneratedKey recognises MySQL's generated invisible primary key, as MySQL does: by its looks.
func (s *shape) hasGeneratedKey() bool {
	if !s.hasPrimaryKey() || len(s.Indexes[0].Parts) != 1 || !s.mayBeInnoDB() {
		return false
	}
	c := s.Columns[0]
	return sameName(c.Name, "my_row_id") && sameName(s.Indexes[0].Parts[0].Column, c.Name) &&
		c.Type == change.BigInt && c.Unsigned && c.AutoIncrement && c.Invisible
}

func (s *shape) mayBeInnoDB() bool { return s.Engine == "" || s.Engine == "innodb" }

var errDoubtfulIndex = errors.New("the table's key or hidden columns depend on an index that may or may not exist")

// key returns the primary key, or else the first unique key that the server takes for one.
// MariaDB looks no further than the first.
func (s *shape) key(d Dialect) ([]int, error) {
	// An index without parts, which Revert knows only by name, may stand anywhere.
	if slices.ContainsFunc(s.Indexes, func(x index) bool { return x.Parts == nil }) && !s.hasPrimaryKey() {
		return nil, errDoubtfulIndex
	}
	for n, x := range s.Indexes {
		var key []int
		suits := x.Kind != plain && !x.Hash
		for _, p := range x.Parts {
			i := findColumn(s.Columns, p.Column)
			suits = suits && i >= 0 && (x.Kind == primary || !s.Columns[i].Nullable && !s.Columns[i].Virtual && p.coversAllOf(s.Columns[i]))
			key = append(key, i)
		}
		switch {
		case suits && (x.Doubtful || d.MariaDB && n > 0):
			return nil, errDoubtfulIndex
		case suits:
			return key, nil
		case d.MariaDB && !x.Doubtful:
			return nil, nil
		}
	}
	return nil, nil
}

func (p part) coversAllOf(c column) bool {
	_, size := characterBytes(c.Charset)
	return p.Prefix == 0 && !isText(c.Type) || c.Type == change.TinyText && p.Prefix*size == textBytes(c.Type)
}
