package change

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// definitionFormat is the version of a stored table definition.
const definitionFormat = 1

// Name names a table. Table is empty for a whole database, and both parts are
// empty for a whole source.
type Name struct {
	Database string `json:"database"`
	Table    string `json:"table"`
}

func (n Name) String() string {
	if n.Table == "" {
		return n.Database
	}
	return n.Database + "." + n.Table
}

// Definition is what is published about one shape of one table.
type Definition struct {
	// Name is the logical name, which shards share.
	Name Name `json:"name"`
	// Shard is the table's name in MySQL.
	Shard   Name     `json:"shard"`
	Columns []Column `json:"columns"`
	// Key lists the primary key's columns by index. It is empty without one.
	Key []int `json:"key"`
	// Dropped names the columns that MySQL has and a column rule leaves out.
	Dropped []string `json:"dropped,omitempty"`
}

// Protections returns, by name, the columns whose values in MySQL the rows do not tell.
func (d *Definition) Protections() map[string]Protection {
	protections := map[string]Protection{}
	for _, c := range d.Columns {
		if c.Protection != "" {
			protections[c.Name] = c.Protection
		}
	}
	for _, name := range d.Dropped {
		protections[name] = Dropped
	}
	return protections
}

// Version identifies a definition by its content. Notices have version zero.
type Version uint64

func (v Version) String() string { return fmt.Sprintf("%016x", uint64(v)) }

// ParseVersion reads what Version.String writes.
func ParseVersion(text string) (Version, error) {
	v, err := strconv.ParseUint(text, 16, 64)
	if err != nil {
		return 0, fmt.Errorf("table version %q is not 16 hexadecimal digits", text)
	}
	return Version(v), nil
}

// Table is a Definition with its version. It is immutable, and safe to share.
type Table struct {
	Definition
	version Version
	stored  []byte
	members []string // `"name":` for each column
	digest  uint64
	framing int
}

type storedDefinition struct {
	Format int `json:"format"`
	Definition
}

// NewTable versions a definition, which the caller must not change afterwards.
func NewTable(def Definition) (*Table, error) {
	stored, err := json.Marshal(storedDefinition{definitionFormat, def})
	if err != nil {
		return nil, fmt.Errorf("encode the definition of %s: %w", def.Shard, err)
	}
	return newTable(def, stored)
}

// ParseTable reads what Table.Stored returns.
func ParseTable(stored []byte) (*Table, error) {
	var def storedDefinition
	if err := json.Unmarshal(stored, &def); err != nil {
		return nil, fmt.Errorf("read a table definition: %w", err)
	}
	if def.Format != definitionFormat {
		return nil, fmt.Errorf("a table definition has format %d and this release reads %d: upgrade Tidemark", def.Format, definitionFormat)
	}
	return newTable(def.Definition, append([]byte(nil), stored...))
}

func (d *Definition) check() error {
	if len(d.Columns) == 0 {
		return errors.New("a table definition has no columns")
	}
	for _, column := range d.Key {
		if column < 0 || column >= len(d.Columns) {
			return fmt.Errorf("the key of %s names column %d of %d", d.Shard, column, len(d.Columns))
		}
	}
	return nil
}

func newTable(def Definition, stored []byte) (*Table, error) {
	if err := def.check(); err != nil {
		return nil, err
	}
	t := &Table{Definition: def, version: Version(xxh3.Hash(stored)), stored: stored}
	for _, column := range def.Columns {
		t.members = append(t.members, string(jsontext.AppendString(nil, []byte(column.Name)))+":")
		t.framing += len(column.Name) + len(`"":"",`)
	}
	t.digest = t.computeDigest()
	return t, nil
}

// NoticeTable returns the Table of a notice, which has names only.
func NoticeTable(name, shard Name) *Table {
	t := &Table{Definition: Definition{Name: name, Shard: shard}}
	t.digest = t.computeDigest()
	return t
}

// Version returns the hash of the stored definition.
func (t *Table) Version() Version { return t.version }

// Stored returns the definition as the schemas topic holds it.
func (t *Table) Stored() []byte { return t.stored }

// Member returns a column's name as a JSON string, followed by a colon.
func (t *Table) Member(column int) string { return t.members[column] }

// Framing returns about how many bytes a row takes as JSON, beside its values.
func (t *Table) Framing() int { return t.framing }

// Digest is the table's part in a change's content hash: its version and its
// physical name.
func (t *Table) Digest() uint64 { return t.digest }

func (t *Table) computeDigest() uint64 {
	b := binary.LittleEndian.AppendUint64(nil, uint64(t.version))
	b = binary.LittleEndian.AppendUint64(b, xxh3.HashString(t.Shard.Database))
	b = binary.LittleEndian.AppendUint64(b, xxh3.HashString(t.Shard.Table))
	return xxh3.Hash(b)
}
