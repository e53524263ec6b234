// Package rows turns the row images of binlog events into canonical text. A
// table map is compiled once into a Plan, which then reads rows without
// allocating. docs/values.md gives the text of each type.
package rows

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// ErrNoMetadata says that a table map does not name its columns.
var ErrNoMetadata = errors.New("the binlog has no column names: run SET PERSIST binlog_row_metadata = 'FULL', which applies to what is logged afterwards")

// Plan reads the rows of one shape of one table. It is immutable, and safe to
// share.
type Plan struct {
	Columns []change.Column
	// Key lists the primary key's columns by index. It is empty without one.
	Key []int

	fields        []field
	nullBytes     int
	maxLabelBytes int
}

// encoding is how a column's bytes are to be read.
type encoding uint8

const (
	asSigned encoding = iota
	asUnsigned
	asText
	asPaddedBytes
	asDecimal
	asFloat
	asBit
	asYear
	asDate
	asTime
	asDateTime
	asTimestamp
	asEnum
	asSet
	asJSON
)

// field is what reading needs to know of a column.
type field struct {
	// A value has a fixed size, or follows a length of prefix bytes.
	size, prefix int
	encoding     encoding
	// length and scale are those of the change.Column.
	length, scale int
	charset       *charset.Charset
	labels        *labels
}

// Compile plans the reading of a table's rows. tableMap is the body of a
// TABLE_MAP event after the table id and flags, without a checksum; it is not kept.
func Compile(tableMap []byte) (*Plan, error) {
	name, err := Name(tableMap)
	if err != nil {
		return nil, err
	}
	plan, err := compile(tableMap)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return plan, nil
}

func compile(tableMap []byte) (*Plan, error) {
	meta, err := parseMetadata(tableMap)
	if err != nil {
		return nil, err
	}
	count := len(meta.ColumnType)
	p := &Plan{Columns: make([]change.Column, count), fields: make([]field, count), nullBytes: (count + 7) / 8}
	for i := range count {
		if p.Columns[i], p.fields[i], err = meta.describe(i); err != nil {
			return nil, p.columnError(i, err)
		}
		if labels := p.fields[i].labels; labels != nil {
			p.maxLabelBytes += labels.maxBytes
		}
	}
	for _, column := range meta.PrimaryKey {
		if column >= uint64(count) || slices.Contains(p.Key, int(column)) {
			return nil, fmt.Errorf("%w: the primary key cannot have column %d of %d", errDamagedMap, column, count)
		}
		p.Key = append(p.Key, int(column))
	}
	return p, nil
}

// MaxLabelBytes returns the most text that ENUM and SET labels can add to one
// row. Every other type's text is within a small multiple of its stored size.
func (p *Plan) MaxLabelBytes() int { return p.maxLabelBytes }

func (p *Plan) columnError(column int, err error) error {
	return fmt.Errorf("column `%s`: %w", p.Columns[column].Name, err)
}
