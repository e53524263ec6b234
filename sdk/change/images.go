package change

import "github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"

// Images is a change's rows as JSON, byte for byte as history holds them and
// as the ledger hashes them. A part that the change lacks is empty.
type Images struct {
	// Key is an array of the primary key's values.
	Key []byte
	// Before and After are objects of column to text or null, in table order.
	Before, After []byte
	// Exact is {"before":{column:stored},"after":{...}}; see the type Exact.
	Exact []byte
}

// Render fills the images from c, reusing their memory.
func (im *Images) Render(c *Change) {
	im.Key, im.Before, im.After, im.Exact = im.Key[:0], im.Before[:0], im.After[:0], im.Exact[:0]
	if c.Op.IsNotice() {
		return
	}
	if c.Op.HasBefore() {
		im.Before = appendRow(im.Before, c.Table, &c.Before)
	}
	if c.Op.HasAfter() {
		im.After = appendRow(im.After, c.Table, &c.After)
	}
	if len(c.Table.Key) > 0 {
		row, separator := c.Row(), byte('[')
		for _, column := range c.Table.Key {
			im.Key = row.AppendJSON(append(im.Key, separator), column)
			separator = ','
		}
		im.Key = append(im.Key, ']')
	}
	if len(c.Before.exact)+len(c.After.exact) > 0 {
		im.Exact = appendExact(append(im.Exact, `{"before":`...), c.Table, &c.Before)
		im.Exact = appendExact(append(im.Exact, `,"after":`...), c.Table, &c.After)
		im.Exact = append(im.Exact, '}')
	}
}

// AppendJSON appends a column's cell as a JSON string, or null.
func (r *Row) AppendJSON(dst []byte, column int) []byte {
	if r.State(column) != Value {
		return append(dst, "null"...)
	}
	return jsontext.AppendString(dst, r.Value(column))
}

func appendRow(dst []byte, t *Table, r *Row) []byte {
	dst = append(dst, '{')
	// One scan of the whole row is cheaper than one for each cell.
	plain := jsontext.PlainPrefix(r.Text) == len(r.Text)
	for i, c := range r.cells {
		if c.state == Absent {
			continue
		}
		dst = append(dst, t.members[i]...)
		if plain && c.state == Value {
			dst = append(append(append(dst, '"'), r.Text[c.start:c.end]...), '"', ',')
		} else {
			dst = append(r.AppendJSON(dst, i), ',')
		}
	}
	return jsontext.Close(dst, '}')
}

func appendExact(dst []byte, t *Table, r *Row) []byte {
	dst = append(dst, '{')
	for _, e := range r.exact {
		dst = append(jsontext.AppendString(append(dst, t.members[e.Column]...), []byte(e.Stored)), ',')
	}
	return jsontext.Close(dst, '}')
}
