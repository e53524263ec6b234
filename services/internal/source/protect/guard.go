package protect

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Mask stands for every value of a masked column.
const Mask = "****"

const (
	hashLength = 2 * sha256.Size
	// unknownEdits marks a hashed JSON value that changed, where the log has only the edits.
	unknownEdits = "[]"
)

// Guard turns one definition of a table, and its rows, into what is published. It
// is immutable, and safe to share.
type Guard struct {
	// Table is the published definition.
	Table *change.Table

	key *Key
	// columns has an entry for each of MySQL's, and is nil if none is protected.
	columns []guarded
}

type guarded struct {
	protection change.Protection
	// at is the column's index in Table.
	at int
	// hasFraction says that its text may end in zeros that say nothing of its value.
	hasFraction bool
}

// NewGuard protects the columns for which protectionOf gives a protection.
func NewGuard(bare *change.Table, protectionOf func(column string) change.Protection, key *Key) (*Guard, error) {
	g := &Guard{key: key}
	def := change.Definition{Name: bare.Name, Shard: bare.Shard}
	for _, c := range bare.Columns {
		protection := protectionOf(c.Name)
		g.columns = append(g.columns, guarded{protection, len(def.Columns), hasFraction(c)})
		if protection == change.Dropped {
			def.Dropped = append(def.Dropped, c.Name)
		} else {
			def.Columns = append(def.Columns, published(c, protection, key))
		}
	}
	if !slices.ContainsFunc(g.columns, func(c guarded) bool { return c.protection != "" }) {
		return &Guard{Table: bare}, nil
	}
	for _, column := range bare.Key {
		if err := checkKeyColumn(bare.Shard, bare.Columns[column].Name, g.columns[column].protection); err != nil {
			return nil, err
		}
		def.Key = append(def.Key, g.columns[column].at)
	}
	if len(def.Columns) == 0 {
		return nil, fmt.Errorf("every column of %s is dropped: mask one instead, or leave the table out with --exclude", bare.Shard)
	}
	var err error
	g.Table, err = change.NewTable(def)
	return g, err
}

func checkKeyColumn(table change.Name, column string, protection change.Protection) error {
	if protection == "" || protection == change.Hashed {
		return nil
	}
	return fmt.Errorf("the column %s is in the key of %s, and if it were %s the rows could not be told apart: give --hash-column %s instead, or leave the table out with --exclude",
		column, table, protection, spell(table, column))
}

func published(c change.Column, protection change.Protection, key *Key) change.Column {
	if protection == "" {
		return c
	}
	c = change.Column{Name: c.Name, Type: change.VarChar, Length: len(Mask), Charset: "utf8mb4", Nullable: c.Nullable, Invisible: c.Invisible, Protection: protection}
	if protection == change.Hashed {
		c.Length, c.HashKey = hashLength, key.ID()
	}
	return c
}

func hasFraction(c change.Column) bool {
	return c.Scale > 0 && slices.Contains([]change.Type{change.Decimal, change.Time, change.DateTime, change.Timestamp}, c.Type)
}

// Protects reports whether rows need Apply. It is false for nil.
func (g *Guard) Protects() bool { return g != nil && g.columns != nil }

// Growth bounds the bytes that Apply adds to a change.
func (g *Guard) Growth() (bytes int) {
	for _, c := range g.columns {
		if c.protection == change.Hashed {
			bytes += 2 * hashLength
		}
	}
	return bytes
}

// HashesKey reports whether a row's published key cannot be looked up in MySQL.
func HashesKey(def *change.Definition) bool {
	return slices.ContainsFunc(def.Key, func(column int) bool { return def.Columns[column].Protection != "" })
}

// Scratch is the memory that one goroutine applies guards with. The zero value is ready.
type Scratch struct {
	before, after change.Row
	key           *Key
	mac           hash.Hash
	sum           [sha256.Size]byte
}

// Apply replaces a change's rows with what is published of them. An empty row stays empty.
func (g *Guard) Apply(c *change.Change, s *Scratch) {
	g.rewrite(&s.before, &c.Before, nil, s)
	g.rewrite(&s.after, &c.After, &c.Before, s)
	c.Before, s.before, c.After, s.after = s.before, c.Before, s.after, c.After
	if cap(s.before.Text)+cap(s.after.Text) >= change.LargeSize {
		s.before, s.after = change.Row{}, change.Row{}
	}
}

// rewrite does not hash again what an update left as it was in before.
func (g *Guard) rewrite(into, row, before *change.Row, s *Scratch) {
	if into.Reset(); row.Len() == 0 {
		return
	}
	for i, c := range g.columns {
		switch {
		case c.protection == change.Dropped:
		case c.protection == "" || row.State(i) != change.Value:
			into.AddFrom(row, i)
		case c.protection == change.Masked:
			into.Text = append(into.Text, Mask...)
			into.EndValue()
		case before != nil && before.Len() > 0 && row.Same(before, i):
			into.AddFrom(&s.before, c.at)
		default:
			into.Text = s.appendHash(into.Text, g.key, row.Value(i), c.hasFraction)
			into.EndValue()
		}
	}
	for _, e := range row.Exact() {
		switch c := g.columns[e.Column]; {
		case c.protection == "":
			into.AddExact(c.at, e.Stored)
		case c.protection == change.Hashed && row.State(e.Column) == change.Absent:
			into.AddExact(c.at, unknownEdits)
		}
	}
}

// appendHash gives 1.50 the hash of 1.5, so that columns of different scales join.
func (s *Scratch) appendHash(dst []byte, key *Key, text []byte, hasFraction bool) []byte {
	if s.key != key {
		s.key, s.mac = key, key.newMAC()
	}
	if hasFraction && bytes.IndexByte(text, '.') >= 0 {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	s.mac.Reset()
	s.mac.Write(text)
	return hex.AppendEncode(dst, s.mac.Sum(s.sum[:0]))
}

// Admits reports whether a text that came from elsewhere could be published in a
// column. A value that a consumer stored before the column had its rule cannot.
func Admits(c change.Column, text string) bool {
	switch c.Protection {
	case change.Masked:
		return text == Mask
	case change.Hashed:
		_, err := hex.DecodeString(text)
		return len(text) == hashLength && err == nil
	default:
		return true
	}
}
