package change

import (
	"bytes"
	"slices"
)

// State tells a value from the two ways of having none.
type State uint8

// The states of a cell.
const (
	Value State = iota
	Null
	Absent // the log left the column out, which is not the same as NULL
)

// Row is a reusable buffer with one cell for each column of a table. A value is
// held as its canonical text, which is always valid UTF-8.
//
// To add a value, append its text to Text and call EndValue.
type Row struct {
	// Text holds the values back to back.
	Text    []byte
	cells   []cell
	exact   []Exact
	partial bool
}

type cell struct {
	start, end int
	state      State
}

// Exact is what a column stored, where its canonical text stands for more than
// one stored value: an ENUM's index or a SET's mask in decimal, and otherwise
// the stored bytes in hexadecimal.
type Exact struct {
	Column int
	Stored string
}

// Reset empties the row and keeps its memory.
func (r *Row) Reset() {
	r.Text, r.cells, r.exact, r.partial = r.Text[:0], r.cells[:0], r.exact[:0], false
}

func (r *Row) copyFrom(other *Row) {
	*r = Row{append(r.Text[:0], other.Text...), append(r.cells[:0], other.cells...), append(r.exact[:0], other.exact...), other.partial}
}

// Grow makes room for a value of that size. A large one gets room after it too,
// so that the next column does not make it move.
func (r *Row) Grow(size int) {
	if size > cap(r.Text)-len(r.Text) {
		r.Text = slices.Grow(r.Text, size+size/64)
	}
}

// EndValue makes a cell of the text appended since the last cell.
func (r *Row) EndValue() { r.end(Value) }

// AddValue adds a cell that holds text.
func (r *Row) AddValue(text []byte) {
	r.Grow(len(text))
	r.Text = append(r.Text, text...)
	r.end(Value)
}

// AddNull adds a NULL cell.
func (r *Row) AddNull() { r.end(Null) }

// AddAbsent adds a cell for a column that the log left out.
func (r *Row) AddAbsent() {
	r.partial = true
	r.end(Absent)
}

// AddFrom adds a copy of another row's cell, without its Exact.
func (r *Row) AddFrom(other *Row, column int) {
	switch other.State(column) {
	case Value:
		r.AddValue(other.Value(column))
	case Null:
		r.AddNull()
	case Absent:
		r.AddAbsent()
	}
}

func (r *Row) end(state State) {
	start := 0
	if n := len(r.cells); n > 0 {
		start = r.cells[n-1].end
	}
	r.cells = append(r.cells, cell{start, len(r.Text), state})
}

// AddExact records a column's stored value. Call it in column order.
func (r *Row) AddExact(column int, stored string) { r.exact = append(r.exact, Exact{column, stored}) }

// Exact lists the stored values that the text does not determine. Nearly all
// rows have none.
func (r *Row) Exact() []Exact { return r.exact }

// Len returns the number of cells.
func (r *Row) Len() int { return len(r.cells) }

// Whole reports whether no cell is Absent.
func (r *Row) Whole() bool { return !r.partial }

// State returns the state of a column's cell.
func (r *Row) State(column int) State { return r.cells[column].state }

// Value returns a column's text, which is empty unless its state is Value. The
// slice is valid until the row is reset.
func (r *Row) Value(column int) []byte {
	c := r.cells[column]
	return r.Text[c.start:c.end]
}

// Same reports whether a column has the same state and text in both rows.
func (r *Row) Same(other *Row, column int) bool {
	return r.State(column) == other.State(column) && bytes.Equal(r.Value(column), other.Value(column))
}
