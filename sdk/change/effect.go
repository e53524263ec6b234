package change

// Effect is what DDL did to the table that its notice names, for consumers that
// keep rows. The notices of one statement share a UOW and take effect together:
// each From means the table as it was before the statement.
type Effect struct {
	// Gone says that the name has no table now. In a notice about a database, it
	// says so of all its tables.
	Gone bool `json:"gone,omitempty"`
	// From is the captured table whose rows are now under this name, which after
	// ALTER TABLE is the same one. It is nil if there is none.
	From *Names `json:"from,omitempty"`
	// Empty says that the table is new, and has only the rows that follow.
	Empty bool `json:"empty,omitempty"`
	// Table is the definition now. It is nil if that is not known.
	Table *Definition `json:"table,omitempty"`
	// Columns says, for each of Table's, what From's rows hold in it. It is nil if
	// that is not known of any.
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
	// reading the table tells them. Otherwise each is the value that it was, though
	// a DECIMAL or a time may have more fraction digits.
	Unstated bool `json:"unstated,omitempty"`
}
