package change

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// LargeSize is the size of text from which care is taken not to copy it.
const LargeSize = 1 << 20

// Spill takes JSON a part at a time, so that a large row's is never held whole.
// A function that is given one returns only the last part; given nil, all of it.
type Spill = jsontext.Spill

// Images is a change's rows as JSON, byte for byte as history holds them and
// as the ledger hashes them. A part that the change lacks is empty.
type Images struct {
	// Key is an array of the primary key's values. It is empty if the log left
	// any of them out.
	Key []byte
	// Before and After are objects of column to text or null, in table order.
	// Absent columns are left out.
	Before, After []byte
	// Exact is {"before":{column:stored},"after":{...}}; see the type Exact.
	// For a notice it is the Effect.
	Exact []byte
}

// Render fills the images from c, reusing their memory.
func (im *Images) Render(c *Change) {
	im.Key = c.AppendKey(im.Key[:0])
	im.Before = c.AppendBefore(im.Before[:0], nil)
	im.After = c.AppendAfter(im.After[:0], nil)
	im.Exact = c.AppendExact(im.Exact[:0], nil)
}

// AppendKey appends Images.Key.
func (c *Change) AppendKey(dst []byte) []byte {
	if c.Op.IsNotice() || len(c.Table.Key) == 0 {
		return dst
	}
	start, separator := len(dst), byte('[')
	for _, column := range c.Table.Key {
		row := c.KeyRow(column)
		if row == nil {
			return dst[:start]
		}
		dst = row.AppendJSON(append(dst, separator), column, nil)
		separator = ','
	}
	return append(dst, ']')
}

// AppendBefore appends Images.Before.
func (c *Change) AppendBefore(dst []byte, spill Spill) []byte {
	if !c.Op.HasBefore() {
		return dst
	}
	return appendRow(dst, c.Table, &c.Before, spill)
}

// AppendAfter appends Images.After.
func (c *Change) AppendAfter(dst []byte, spill Spill) []byte {
	if !c.Op.HasAfter() {
		return dst
	}
	return appendRow(dst, c.Table, &c.After, spill)
}

// HasExact reports whether Images.Exact has anything in it.
func (c *Change) HasExact() bool {
	if c.Op.IsNotice() {
		return c.Effect != nil
	}
	return len(c.Before.exact)+len(c.After.exact) > 0
}

// AppendExact appends Images.Exact.
func (c *Change) AppendExact(dst []byte, spill Spill) []byte {
	if !c.HasExact() {
		return dst
	}
	if c.Op.IsNotice() {
		return append(dst, c.Effect.JSON()...)
	}
	dst = appendExact(append(dst, `{"before":`...), c.Table, &c.Before, spill)
	dst = appendExact(append(dst, `,"after":`...), c.Table, &c.After, spill)
	return append(dst, '}')
}

// AppendJSON appends a cell that is not Absent as a JSON string, or null.
func (r *Row) AppendJSON(dst []byte, column int, spill Spill) []byte {
	if r.State(column) != Value {
		return append(dst, "null"...)
	}
	return spill.AppendString(dst, r.Value(column))
}

func appendRow(dst []byte, t *Table, r *Row, spill Spill) []byte {
	if spill == nil && len(r.Text) >= LargeSize {
		// Growing step by step would leave several times its size in garbage.
		dst = slices.Grow(dst, jsontext.EscapedLen(r.Text)+len(t.stored))
	}
	dst = append(dst, '{')
	// One scan of the whole row is cheaper than one for each cell.
	plain := spill == nil && jsontext.PlainPrefix(r.Text) == len(r.Text)
	for i, c := range r.cells {
		if c.state == Absent {
			continue
		}
		dst = append(dst, t.members[i]...)
		if plain && c.state == Value {
			dst = append(append(append(dst, '"'), r.Text[c.start:c.end]...), '"', ',')
		} else {
			dst = append(r.AppendJSON(dst, i, spill), ',')
		}
	}
	return jsontext.Close(dst, '}')
}

func appendExact(dst []byte, t *Table, r *Row, spill Spill) []byte {
	dst = append(dst, '{')
	for _, e := range r.exact {
		dst = append(spill.AppendString(append(dst, t.members[e.Column]...), []byte(e.Stored)), ',')
	}
	return jsontext.Close(dst, '}')
}
