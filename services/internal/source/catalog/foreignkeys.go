package catalog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// rule is what a change to a parent row does to its children. Zero is nothing.
type rule uint8

const (
	cascade rule = iota + 1
	setNull
)

// foreignKey belongs to its child. Its slices are never changed in place.
type foreignKey struct {
	Name          string      `json:"name"`
	Columns       []string    `json:"columns"`
	Parent        change.Name `json:"parent"`
	ParentColumns []string    `json:"parent_columns"`
	OnDelete      rule        `json:"on_delete,omitempty"`
	OnUpdate      rule        `json:"on_update,omitempty"`
}

// generatedInfix is between a table's name and a number in the name of a key that was given none.
const generatedInfix = "_ibfk_"

// ForeignKeys returns the keys that cascade or set NULL, in order of child. A
// table that has become unknown keeps the keys that it had.
func (c *Catalog) ForeignKeys() []mysql.ForeignKey {
	var children []change.Name
	for name, e := range c.tables {
		if len(e.keys) > 0 {
			children = append(children, name)
		}
	}
	var keys []mysql.ForeignKey
	for _, child := range sortedNames(slices.Values(children)) {
		for _, k := range c.tables[child].keys {
			if k.changesRows() {
				keys = append(keys, mysql.ForeignKey{
					Parent: k.Parent, ParentColumns: c.spelled(k.Parent, k.ParentColumns), Child: child, ChildColumns: c.spelled(child, k.Columns),
					DeletesChild: k.OnDelete == cascade, ClearsChild: k.OnDelete == setNull, UpdatesChild: k.OnUpdate != 0,
				})
			}
		}
	}
	return keys
}

// spelled returns names of columns in the case that their table has them in.
func (c *Catalog) spelled(table change.Name, names []string) []string {
	names = slices.Clone(names)
	if s := c.tables[table].shape; s != nil {
		for i, name := range names {
			if at := findColumn(s.Columns, name); at >= 0 {
				names[i] = s.Columns[at].Name
			}
		}
	}
	return names
}

func (k foreignKey) changesRows() bool { return k.OnDelete != 0 || k.OnUpdate != 0 }

func (k foreignKey) equal(other foreignKey) bool { return k.Name == other.Name && k.actsLike(other) }

func (k foreignKey) actsLike(other foreignKey) bool {
	return k.Parent == other.Parent && k.OnDelete == other.OnDelete && k.OnUpdate == other.OnUpdate &&
		slices.EqualFunc(k.Columns, other.Columns, sameName) && slices.EqualFunc(k.ParentColumns, other.ParentColumns, sameName)
}

func unionOfKeys(keys, more []foreignKey) []foreignKey {
	for _, k := range more {
		if !slices.ContainsFunc(keys, k.actsLike) {
			keys = append(slices.Clip(keys), k)
		}
	}
	return keys
}

func findKey(keys []foreignKey, name string) int {
	return slices.IndexFunc(keys, func(k foreignKey) bool { return sameName(k.Name, name) })
}

func (k foreignKey) impliedIndex(name string) index {
	x := index{Name: name, Doubtful: true}
	for _, column := range k.Columns {
		x.Parts = append(x.Parts, part{Column: column})
	}
	return x
}

// editKeys returns a table's foreign keys after an edit.
func (c *Catalog) editKeys(table change.Name, old []foreignKey, e *edit, after *shape) ([]foreignKey, error) {
	if after != nil && !after.mayBeInnoDB() && !strings.HasPrefix(after.Engine, "ndb") {
		return nil, nil // other engines pass over them
	}
	var err error
	keys := slices.Clone(old)
	for _, t := range slices.Concat(e.droppedKeys, e.droppedConstraints) {
		if i := findKey(keys, t.name); i >= 0 {
			keys = slices.Delete(keys, i, i+1)
		} else if !t.conditional {
			err = fmt.Errorf("it names the foreign key `%s`, which the catalogue does not have", t.name)
		}
	}
	for i := range keys {
		keys[i].Columns = e.newNames(keys[i].Columns)
	}
	number := 0
	for _, k := range old {
		if n, err := strconv.Atoi(strings.TrimPrefix(k.Name, table.Table+generatedInfix)); err == nil {
			number = max(number, n)
		}
	}
	for _, k := range e.keys {
		if k.conditional && findKey(old, k.Name) >= 0 {
			continue
		}
		if k.Name == "" {
			number++
			k.Name = table.Table + generatedInfix + strconv.Itoa(number)
		}
		if k.ParentColumns == nil {
			parent := c.tables[k.Parent].shape
			if k.Parent == table {
				parent = after
			}
			if k.ParentColumns = parent.keyNames(); k.ParentColumns == nil {
				err = fmt.Errorf("it refers to the primary key of %s, which is not known", k.Parent)
			}
		}
		keys = append(keys, k.foreignKey)
	}
	return keys, err
}

func (s *shape) keyNames() (names []string) {
	if s != nil {
		for _, i := range s.table.Key {
			names = append(names, s.table.Columns[i].Name)
		}
	}
	return names
}

// children returns the tables that have a foreign key to a parent.
func (c *Catalog) children(parent change.Name) (names []change.Name) {
	for name, e := range c.tables {
		if slices.ContainsFunc(e.keys, func(k foreignKey) bool { return k.Parent == parent }) {
			names = append(names, name)
		}
	}
	return names
}

// updateReferences changes each foreign key to a parent.
func (c *Catalog) updateReferences(parent change.Name, update func(*foreignKey)) {
	for _, child := range c.children(parent) {
		e := c.tables[child]
		e.keys = slices.Clone(e.keys)
		for i := range e.keys {
			if e.keys[i].Parent == parent {
				update(&e.keys[i])
			}
		}
		c.put(child, e)
	}
}

// movedKeys returns keys with the names that they have once their table is renamed.
func movedKeys(keys []foreignKey, from, to change.Name) []foreignKey {
	keys = slices.Clone(keys)
	for i, k := range keys {
		if number, generated := strings.CutPrefix(k.Name, from.Table+generatedInfix); generated {
			keys[i].Name = to.Table + generatedInfix + number
		}
	}
	return keys
}
