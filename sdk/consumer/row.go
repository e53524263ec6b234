package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// Why a Row cannot give a value. Each comes in a *ColumnError.
var (
	ErrNull        = errors.New("is NULL")
	ErrAbsent      = errors.New("was left out of MySQL's log, which binlog_row_image=FULL prevents")
	ErrNoColumn    = errors.New("is not in the table")
	ErrNoRow       = errors.New("is asked of a row that this kind of change does not have")
	ErrType        = errors.New("has another type")
	ErrOverflow    = errors.New("does not fit")
	ErrZeroDate    = errors.New("is the zero date")
	ErrInvalidDate = errors.New("is a date on no calendar")
)

// ColumnError says why a column cannot be read. It never holds the value.
type ColumnError struct {
	Table  change.Name
	Column string
	Cause  error
}

func (e *ColumnError) Error() string {
	return fmt.Sprintf("column %q of %s %v", e.Column, e.Table, e.Cause)
}

func (e *ColumnError) Unwrap() error { return e.Cause }

// Row reads one row of a change by column name, in any case. It is valid as long as the
// change is, but what it returns is the caller's. A method gives the exact value or an error.
type Row struct {
	table *change.Table
	cells *change.Row
}

// Before returns the row as it was before an update or a delete.
func Before(c *change.Change) Row { return Row{c.Table, &c.Before} }

// After returns the row of an insert or a snapshot, or as an update left it.
func After(c *change.Change) Row { return Row{c.Table, &c.After} }

// OrNil makes NULL a nil pointer instead of an error, as in OrNil(row.Int("parent_id")).
func OrNil[T any](v T, err error) (*T, error) {
	switch {
	case errors.Is(err, ErrNull):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &v, nil
}

// cell is a value that a Row has found.
type cell struct {
	*change.Column
	index int
	text  []byte
}

func (r Row) fail(column string, cause error) error {
	if r.table == nil {
		return &ColumnError{Column: column, Cause: cause}
	}
	return &ColumnError{r.table.Name, column, cause}
}

func (r Row) index(name string) int {
	columns := r.table.Columns
	for i := range columns {
		if columns[i].Name == name {
			return i
		}
	}
	return slices.IndexFunc(columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

// find returns a cell with a value, which is of one of the kinds if any is given.
func (r Row) find(name string, kinds ...value.Kind) (cell, error) {
	if r.cells == nil || r.cells.Len() == 0 {
		return cell{}, r.fail(name, ErrNoRow)
	}
	i := r.index(name)
	if i < 0 {
		return cell{}, r.fail(name, ErrNoColumn)
	}
	c := cell{&r.table.Columns[i], i, r.cells.Value(i)}
	switch state := r.cells.State(i); {
	case len(kinds) > 0 && !slices.Contains(kinds, value.KindOf(*c.Column)):
		return c, r.mistyped(c)
	case state == change.Null:
		return c, r.fail(name, ErrNull)
	case state == change.Absent:
		return c, r.fail(name, ErrAbsent)
	}
	return c, nil
}

func (r Row) mistyped(c cell) error { return r.fail(c.Name, fmt.Errorf("%w: %s", ErrType, c.Type)) }

// fitted returns a value if it is ok, and ErrOverflow otherwise.
func fitted[T any](r Row, c cell, v T, ok bool) (T, error) {
	if !ok {
		var none T
		return none, r.fail(c.Name, fmt.Errorf("%w in %T", ErrOverflow, v))
	}
	return v, nil
}

// Text returns the canonical text of a column of any type.
func (r Row) Text(column string) (string, error) {
	c, err := r.find(column)
	if err != nil {
		return "", err
	}
	return string(c.text), nil
}

// Int reads an integer, a BIT or a YEAR.
func (r Row) Int(column string) (int64, error) {
	c, err := r.find(column, value.Integer, value.Year)
	if err != nil {
		return 0, err
	}
	n, ok := value.Int(c.text)
	return fitted(r, c, n, ok)
}

// Uint reads an integer that is not negative, a BIT or a YEAR.
func (r Row) Uint(column string) (uint64, error) {
	c, err := r.find(column, value.Integer, value.Year)
	if err != nil {
		return 0, err
	}
	n, ok := value.Uint(c.text)
	return fitted(r, c, n, ok)
}

// Bool reads an integer or a BIT as MySQL does: it is true unless it is zero.
func (r Row) Bool(column string) (bool, error) {
	c, err := r.find(column, value.Integer)
	return err == nil && string(c.text) != "0", err
}

// Decimal reads a DECIMAL or an integer.
func (r Row) Decimal(column string) (*big.Rat, error) {
	c, err := r.find(column, value.Decimal, value.Integer)
	if err != nil {
		return nil, err
	}
	n, ok := new(big.Rat).SetString(string(c.text))
	return fitted(r, c, n, ok)
}

// Scaled reads a DECIMAL or an integer in units of that many fraction digits, so that 2
// gives cents. A value with a finer fraction does not fit.
func (r Row) Scaled(column string, digits int) (int64, error) {
	c, err := r.find(column, value.Decimal, value.Integer)
	if err != nil {
		return 0, err
	}
	n, ok := value.Scaled(c.text, digits)
	return fitted(r, c, n, ok)
}

// Float reads a DOUBLE, or a FLOAT as CAST(f AS DOUBLE) does.
func (r Row) Float(column string) (float64, error) {
	c, err := r.find(column, value.Float)
	if err != nil {
		return 0, err
	}
	width := 64
	if c.Type == change.Float {
		width = 32
	}
	f, err := strconv.ParseFloat(string(c.text), width)
	return fitted(r, c, f, err == nil)
}

// Bytes reads the stored bytes of a binary or a spatial column or a VECTOR, or text as UTF-8.
func (r Row) Bytes(column string) ([]byte, error) {
	c, err := r.find(column, value.Binary, value.Text)
	if err != nil {
		return nil, err
	}
	room := make([]byte, 0, len(c.text))
	if value.KindOf(*c.Column) == value.Text {
		return append(room, c.text...), nil
	}
	b, ok := value.Bytes(room, c.text)
	return fitted(r, c, b, ok)
}

// Time reads a TIMESTAMP. It gives a DATETIME or a DATE, which have no zone, as if they were in UTC.
func (r Row) Time(column string) (time.Time, error) {
	c, err := r.find(column, value.DateTime, value.Date)
	if err != nil {
		return time.Time{}, err
	}
	if days, ok := value.Days(c.text); ok {
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(days)), nil
	}
	if instant, ok := value.Instant(c.text); ok {
		return instant.Time(), nil
	}
	if strings.Trim(string(c.text), "0-:. ") == "" {
		return time.Time{}, r.fail(column, ErrZeroDate)
	}
	return time.Time{}, r.fail(column, ErrInvalidDate)
}

// Duration reads a TIME.
func (r Row) Duration(column string) (time.Duration, error) {
	c, err := r.find(column, value.Time)
	if err != nil {
		return 0, err
	}
	d, ok := value.Duration(c.text)
	return fitted(r, c, d, ok)
}

// JSON reads a JSON column, or text that holds a document, as MariaDB's does.
func (r Row) JSON(column string) (json.RawMessage, error) {
	c, err := r.find(column, value.Text)
	if err != nil {
		return nil, err
	}
	if c.Type != change.JSON && !json.Valid(c.text) {
		return nil, r.mistyped(c)
	}
	return slices.Clone(c.text), nil
}

// Set returns the labels of a SET, in their declared order.
func (r Row) Set(column string) ([]string, error) {
	c, err := r.find(column)
	if c.Column != nil && c.Type != change.Set {
		return nil, r.mistyped(c)
	} else if err != nil {
		return nil, err
	}
	labels := []string{}
	// The text leaves out an empty label that stands first.
	if i := slices.IndexFunc(r.cells.Exact(), func(e change.Exact) bool { return e.Column == c.index }); i >= 0 {
		mask, ok := value.Uint([]byte(r.cells.Exact()[i].Stored))
		for bit, label := range c.Labels {
			if mask>>bit&1 == 1 {
				labels = append(labels, label)
			}
		}
		return fitted(r, c, labels, ok)
	}
	if len(c.text) > 0 {
		labels = strings.Split(string(c.text), ",")
	}
	return labels, nil
}

// Value returns a column of any type as an argument for database/sql: nil for NULL, an
// int64, a uint64, a float64, a []byte, or else the canonical text, which MySQL reads back.
func (r Row) Value(column string) (any, error) {
	c, err := r.find(column)
	if errors.Is(err, ErrNull) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	switch kind := value.KindOf(*c.Column); {
	case kind == value.Integer && (c.Unsigned || c.Type == change.Bit):
		return r.Uint(column)
	case kind == value.Integer, kind == value.Year:
		return r.Int(column)
	case kind == value.Float:
		return r.Float(column)
	case kind == value.Binary:
		return r.Bytes(column)
	default:
		return string(c.text), nil
	}
}
