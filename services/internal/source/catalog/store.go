package catalog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	// storedFormat is the first byte of what Save returns. The rest is JSON under gzip.
	storedFormat = 2
	// Changes are saved apart while they are few, or a small share of the tables.
	fewChanges, smallShare = 64, 32
	// longestStored bounds what damaged data can make Load allocate.
	longestStored = 1 << 30
)

// saving is what has changed since the last whole catalogue was saved.
type saving struct {
	// base is the digest of that catalogue, and zero if there is none.
	base uint64
	// changed has tables, and databases with an empty Table.
	changed map[change.Name]bool
	unsaved bool
}

func (s *saving) touch(name change.Name) { s.changed[name], s.unsaved = true, true }

type stored struct {
	// Base is the digest of the whole catalogue that these are changes to.
	Base      uint64              `json:"base,omitempty"`
	Complete  bool                `json:"complete,omitempty"`
	Databases map[string]database `json:"databases"`
	Shapes    []json.RawMessage   `json:"shapes"`
	// Tables is by database, then by name. A table that is no longer listed is null.
	Tables map[string]map[string]*storedTable `json:"tables"`
}

type storedTable struct {
	// Shape counts from 1.
	Shape    int          `json:"shape,omitempty"`
	Why      string       `json:"why,omitempty"`
	Keys     []foreignKey `json:"keys,omitempty"`
	Shadowed bool         `json:"shadowed,omitempty"`
}

// Save returns nil if nothing has changed since it was last called. Otherwise
// it returns either the whole catalogue, which makes all earlier data obsolete,
// or all the changes since the last whole one.
func (c *Catalog) Save() (data []byte, whole bool) { return c.SaveWithout(nil) }

// SaveAnew has the next call of Save return the whole catalogue.
func (c *Catalog) SaveAnew() { c.base, c.unsaved = 0, true }

// SaveWithout is Save, but stores stand-ins for the labels of some columns.
func (c *Catalog) SaveWithout(withheld func(table change.Name, column string) bool) (data []byte, whole bool) {
	if !c.unsaved {
		return nil, false
	}
	c.unsaved = false
	if c.base != 0 && len(c.changed) <= max(fewChanges, len(c.tables)/smallShare) {
		return c.encode(c.base, slices.Collect(maps.Keys(c.changed)), withheld), false
	}
	names := slices.Collect(maps.Keys(c.tables))
	for name := range c.databases {
		names = append(names, change.Name{Database: name})
	}
	clear(c.changed)
	clear(c.shapes)
	for _, e := range c.tables {
		if e.shape != nil {
			c.shapes[e.shape.encoded] = e.shape
		}
	}
	data = c.encode(0, names, withheld)
	c.base = digest(data)
	return data, true
}

func digest(data []byte) uint64 { return xxh3.Hash(data) | 1 }

func (c *Catalog) encode(base uint64, names []change.Name, withheld func(change.Name, string) bool) []byte {
	s := stored{Base: base, Complete: c.complete, Databases: map[string]database{}, Tables: map[string]map[string]*storedTable{}}
	numbers := map[string]int{}
	for _, name := range sortedNames(slices.Values(names)) {
		if name.Table == "" {
			s.Databases[name.Database] = c.databases[name.Database]
			continue
		}
		var t *storedTable
		if e, listed := c.tables[name]; listed {
			if e.shape != nil && withheld != nil {
				e.shape = e.shape.withStandIns(c.dialect, func(column string) bool { return withheld(name, column) })
			}
			if t = (&storedTable{Why: e.why, Keys: e.keys, Shadowed: e.shadowed}); e.shape != nil {
				if numbers[e.shape.encoded] == 0 {
					s.Shapes = append(s.Shapes, json.RawMessage(e.shape.encoded))
					numbers[e.shape.encoded] = len(s.Shapes)
				}
				t.Shape = numbers[e.shape.encoded]
			}
		}
		if s.Tables[name.Database] == nil {
			s.Tables[name.Database] = map[string]*storedTable{}
		}
		s.Tables[name.Database][name.Table] = t
	}
	// Nothing here can fail to be encoded, nor can a buffer fail to be written.
	data := bytes.NewBuffer([]byte{storedFormat})
	compressor := gzip.NewWriter(data)
	_ = json.NewEncoder(compressor).Encode(s)
	_ = compressor.Close()
	return data.Bytes()
}

// Load reads the last whole catalogue that Save returned, and the last changes
// after it. Either may be empty. Later calls of Save carry on from them.
func Load(d Dialect, whole, changes []byte) (*Catalog, error) {
	c := New(d)
	for _, data := range [][]byte{whole, changes} {
		if len(data) == 0 {
			continue
		}
		if data[0] != storedFormat {
			return nil, fmt.Errorf("the stored catalogue has format %d and this release reads %d: upgrade Tidemark", data[0], storedFormat)
		}
		if err := c.decode(data[1:]); err != nil {
			return nil, fmt.Errorf("the stored catalogue is damaged: %w", err)
		}
		if c.unsaved = false; c.base == 0 {
			c.base = digest(data)
			clear(c.changed)
		}
	}
	return c, nil
}

func (c *Catalog) decode(compressed []byte) error {
	decompressor, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(decompressor, longestStored))
	if err != nil {
		return err
	}
	var s stored
	if err := json.Unmarshal(text, &s); err != nil {
		return err
	}
	if s.Base != c.base {
		return errors.New("its changes belong to another catalogue")
	}
	shapes := make([]*shape, 1+len(s.Shapes))
	for i, encoded := range s.Shapes {
		shapes[i+1] = &shape{}
		if err := json.Unmarshal(encoded, shapes[i+1]); err != nil {
			return err
		}
		if err := shapes[i+1].seal(c.dialect); err != nil {
			return err
		}
	}
	c.complete = s.Complete
	for name, d := range s.Databases {
		c.databases[name] = d
		c.touch(change.Name{Database: name})
	}
	for database, tables := range s.Tables {
		for table, t := range tables {
			name := change.Name{Database: database, Table: table}
			c.touch(name)
			switch {
			case t == nil:
				c.unlist(name)
			case table == "", t.Shape < 0 || t.Shape >= len(shapes) || t.Shape > 0 && t.Why != "",
				slices.ContainsFunc(t.Keys, func(k foreignKey) bool { return len(k.Columns) == 0 }):
				return fmt.Errorf("the entry of %s is impossible", name)
			default:
				c.put(name, entry{shapes[t.Shape], t.Why, t.Keys, t.Shadowed})
			}
		}
	}
	return nil
}
