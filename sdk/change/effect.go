package change

import (
	"encoding/json"
	"fmt"
)

// Effect is what DDL did to the table that its notice names, for consumers that
// keep rows. The notices of one statement share a UOW and take effect together:
// each From means the table as it was before the statement.
type Effect struct {
	// Gone says that the name has no table now. In a notice about a database, it
	// says so of all its tables.
	Gone bool `json:"gone,omitempty"`
	// From is the captured table whose rows are now under this name, which after
	// ALTER TABLE is the same one. It is nil if there is none: unless the table is
	// Gone or Empty, its rows were then never in the stream.
	From *Names `json:"from,omitempty"`
	// Empty says that the table is new, and has only the rows that follow.
	Empty bool `json:"empty,omitempty"`
	// Table is the definition now. It is nil if that is not known.
	Table *Definition `json:"table,omitempty"`
	// Columns says, for each of Table's, what From's rows hold in it. It is nil if
	// that is not known of any, or if some of the rows may be gone.
	Columns []ColumnEffect `json:"columns,omitempty"`
	// KeepsKey says that every row has the key that it had, in the same text.
	KeepsKey bool `json:"keepsKey,omitempty"`
}

// Names are the logical and the physical name of one table.
type Names struct {
	Name  Name `json:"name"`
	Shard Name `json:"shard"`
}

// ColumnEffect says what the rows from before some DDL hold in a column.
type ColumnEffect struct {
	// Was is the column's former name. It is empty for a new column.
	Was string `json:"was,omitempty"`
	// Fill is a new column's text in every row, and nil for NULL.
	Fill *string `json:"fill,omitempty"`
	// Unstated says that MySQL computed or converted the values, so that only
	// reading the table tells them. Otherwise each has the text that it had, whatever
	// its type is now, though a DECIMAL or a time may have gained zeros in its fraction.
	Unstated bool `json:"unstated,omitempty"`
	// OnlyOddDates narrows Unstated to the dates that are on no calendar and yet
	// not all zero, such as 2019-02-30, which MySQL may have made zero.
	OnlyOddDates bool `json:"onlyOddDates,omitempty"`
}

// JSON returns the effect as a notice carries it, and as history's column exact holds it.
func (e *Effect) JSON() []byte {
	text, _ := json.Marshal(e) // nothing in it can fail to be encoded
	return text
}

// ParseEffect reads what Effect.JSON returns.
func ParseEffect(text []byte) (*Effect, error) {
	e := new(Effect)
	if err := json.Unmarshal(text, e); err != nil {
		return nil, fmt.Errorf("read the effect of DDL: %w", err)
	}
	if e.Table != nil {
		if err := e.Table.check(); err != nil {
			return nil, fmt.Errorf("read the effect of DDL: %w", err)
		}
	}
	if e.Columns != nil && (e.Table == nil || len(e.Columns) != len(e.Table.Columns)) {
		return nil, fmt.Errorf("the effect of DDL speaks of %d columns, which its table does not have", len(e.Columns))
	}
	return e, nil
}

// Size returns about how many bytes the effect takes. That of nil is zero.
func (e *Effect) Size() (size int) {
	const perColumn = 100
	if e == nil || e.Table == nil {
		return 0
	}
	for _, c := range e.Table.Columns {
		size += perColumn + 2*len(c.Name)
		for _, label := range c.Labels {
			size += len(label) + len(`"",`)
		}
	}
	for _, c := range e.Columns {
		if c.Fill != nil {
			size += len(*c.Fill)
		}
	}
	return size
}
