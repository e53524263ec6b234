// Package rows turns the row images of binlog events into canonical text. A
// table map is compiled once into a Plan, whose Readers then read rows without
// allocating. docs/values.md gives the text of each type.
package rows

import (
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// Plan is one shape of one table. It is safe to share, except that only one
// goroutine at a time may call Reader.
type Plan struct {
	Columns []change.Column
	// Key lists the primary key's columns by index. It is empty without one.
	Key []int
	// Logged is the number of columns in the log: Columns, then any hidden ones.
	Logged int
	// Described says that the table map had full metadata, and so was the authority.
	Described bool

	fields        []field
	maxLabelBytes int
	documents     int // how many columns are binary JSON
	compressed    bool
	readers       readers
}

// encoding is how a column's bytes are to be read.
type encoding uint8

const (
	asSigned encoding = iota
	asUnsigned
	asText
	asCompressed
	asPaddedBytes
	asUUID
	asINet4
	asINet6
	asDecimal
	asFloat
	asBit
	asYear
	asDate
	asTime
	asDateTime
	asTimestamp
	asOldTime
	asOldDateTime
	asOldTimestamp
	asEnum
	asSet
	asJSON
)

// field is what reading needs to know of a column.
type field struct {
	// A value has a fixed size, or follows a length of prefix bytes.
	size, prefix int
	// nullBit is the column's place among those that an image holds, or leftOut.
	nullBit  int
	encoding encoding
	charset  *charset.Charset
	labels   *value.Labels
	// length and scale are those of the change.Column, before any renaming of its type.
	length, scale int
	// column is its index, and document its place among the JSON columns.
	column, document int
	name             string
}

func (f *field) fail(err error) error { return fmt.Errorf("column `%s`: %w", f.name, err) }

// Compile plans the reading of a table's rows. tableMap is the body of a
// TABLE_MAP event after the table id and flags, without a checksum. Neither it
// nor known is kept.
//
// A map with full metadata is the authority. known then only adds what MariaDB
// never logs: which columns are invisible, hidden, UUID, INET4 or INET6, and the
// scale of a time in the old format. Any other map needs known, and is checked
// against it.
func Compile(tableMap []byte, mariaDB bool, known *Known) (*Plan, error) {
	name, rest, err := cutName(tableMap)
	if err != nil {
		return nil, err
	}
	plan, err := compile(rest, mariaDB, known)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return plan, nil
}

func compile(afterName []byte, mariaDB bool, known *Known) (*Plan, error) {
	meta, err := parseMetadata(afterName, mariaDB)
	if err != nil {
		return nil, err
	}
	p := &Plan{Logged: len(meta.types), Described: meta.described()}
	if !p.Described {
		if err := known.checkCount(p.Logged); err != nil {
			return nil, err
		}
	}
	p.Columns, p.fields = make([]change.Column, p.Logged), make([]field, p.Logged)
	for i := range p.Logged {
		f := &p.fields[i]
		if p.Columns[i], *f, err = meta.describe(i, known); err != nil {
			return nil, f.fail(err)
		}
		p.count(f)
	}
	if err := meta.checkAllTaken(); err != nil {
		return nil, err
	}
	if p.Described {
		err = p.setKey(meta.key, errDamagedMap)
		p.Columns = p.Columns[:p.Logged-p.hiddenInMap(mariaDB, known)]
	} else {
		p.Columns = p.Columns[:len(known.Columns)]
		err = p.setKey(known.Key, ErrMismatch)
	}
	p.Columns = slices.Clip(p.Columns)
	p.prepareReaders()
	return p, err
}

func (p *Plan) count(f *field) {
	switch f.encoding {
	case asEnum, asSet:
		p.maxLabelBytes += f.labels.MaxBytes()
	case asJSON:
		f.document = p.documents
		p.documents++
	case asCompressed:
		p.compressed = true
	default:
	}
}

func (p *Plan) setKey(key []int, fault error) error {
	for _, column := range key {
		if column < 0 || column >= len(p.Columns) || slices.Contains(p.Key, column) {
			return fmt.Errorf("%w: the primary key cannot have column %d of %d", fault, column, len(p.Columns))
		}
		p.Key = append(p.Key, column)
	}
	return nil
}

// MaxLabelBytes returns the most text that ENUM and SET labels can add to one
// row. Every other type's text is within a small multiple of its stored size,
// apart from what Reader.Inflation counts.
func (p *Plan) MaxLabelBytes() int { return p.maxLabelBytes }
