package rows

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// The fields of the optional metadata. Minimal metadata has signedness, the
// character sets of all but ENUM and SET, kinds of geometry and dimensions.
const (
	signednessField = iota + 1
	usualCharsetField
	eachCharsetField
	namesField
	setLabelsField
	enumLabelsField
	geometryField
	keyField
	keyWithPrefixesField
	usualLabelCharsetField
	eachLabelCharsetField
	visibilityField
	dimensionsField
)

// maxColumns is the servers' own limit.
const maxColumns = 4096

var errDamagedMap = errors.New("the table map is damaged; check the binlog with mysqlbinlog --verify-binlog-checksum")

// Name returns the name in a table map, without reading the rest of it.
func Name(tableMap []byte) (change.Name, error) {
	name, _, err := cutName(tableMap)
	return name, err
}

func cutName(tableMap []byte) (name change.Name, rest []byte, err error) {
	var parts [2]string
	for i := range parts {
		// Each is a length, the name and a zero byte.
		if len(tableMap) == 0 || len(tableMap) < int(tableMap[0])+2 {
			return name, nil, fmt.Errorf("%w: it ends inside the table's name", errDamagedMap)
		}
		end := 1 + int(tableMap[0])
		if !utf8.Valid(tableMap[1:end]) {
			return name, nil, fmt.Errorf("%w: the table's name is not UTF-8", errDamagedMap)
		}
		parts[i], tableMap = string(tableMap[1:end]), tableMap[end+1:]
	}
	return change.Name{Database: parts[0], Table: parts[1]}, tableMap, nil
}

// metadata is a parsed table map. Most of its lists have an entry only for the
// columns of some types, so columns are described in order and each takes its
// own entries. A list that was not logged is nil.
//
// go-mysql's parser is not used: it counts those types wrongly, and loses its
// place at MariaDB's COMPRESSED columns.
type metadata struct {
	mariaDB                     bool
	types, parameters, nullable []byte
	signedness, visibility      []byte
	numbers                     int // how many columns have taken a signedness bit
	texts, labelled             collations
	names                       [][]byte
	enumLabels, setLabels       [][][]byte
	geometries, dimensions, key []int
}

func (m *metadata) described() bool { return m.names != nil }

func parseMetadata(data []byte, mariaDB bool) (*metadata, error) {
	m := &metadata{mariaDB: mariaDB}
	m.types, data, _ = scalar.CutCounted(data)
	if len(m.types) == 0 || len(m.types) > maxColumns {
		return nil, missing("columns")
	}
	var ok bool
	if m.parameters, data, ok = scalar.CutCounted(data); !ok || len(data) < bitmapBytes(len(m.types)) {
		return nil, missing("columns' parameters")
	}
	m.nullable, data = data[:bitmapBytes(len(m.types))], data[bitmapBytes(len(m.types)):]
	for len(data) > 0 {
		value, rest, ok := scalar.CutCounted(data[1:])
		if !ok || !m.setOptional(data[0], value) {
			return nil, fmt.Errorf("%w: field %d of its metadata cannot be read", errDamagedMap, data[0])
		}
		data = rest
	}
	return m, nil
}

// setOptional passes over a field that it does not know, as the format intends.
func (m *metadata) setOptional(kind byte, value []byte) (ok bool) {
	switch kind {
	case signednessField:
		m.signedness, ok = value, true
	case visibilityField:
		m.visibility, ok = value, true
	case usualCharsetField:
		ok = m.texts.setUsual(value)
	case usualLabelCharsetField:
		ok = m.labelled.setUsual(value)
	case eachCharsetField:
		m.texts.each, ok = parseList(value, cutNumber)
	case eachLabelCharsetField:
		m.labelled.each, ok = parseList(value, cutNumber)
	case namesField:
		m.names, ok = parseList(value, scalar.CutCounted)
		ok = ok && len(m.names) == len(m.types)
	case setLabelsField:
		m.setLabels, ok = parseList(value, cutLabels)
	case enumLabelsField:
		m.enumLabels, ok = parseList(value, cutLabels)
	case geometryField:
		m.geometries, ok = parseList(value, cutNumber)
	case dimensionsField:
		m.dimensions, ok = parseList(value, cutNumber)
	case keyField:
		m.key, ok = parseList(value, cutNumber)
	case keyWithPrefixesField:
		m.key, ok = parseList(value, cutKeyPart)
	default:
		ok = true
	}
	return ok
}

func parseList[T any](data []byte, cut func([]byte) (T, []byte, bool)) (list []T, ok bool) {
	for ok = true; ok && len(data) > 0; {
		var item T
		item, data, ok = cut(data)
		list = append(list, item)
	}
	return list, ok
}

func cutNumber(data []byte) (int, []byte, bool) {
	n, rest, ok := scalar.CutPacked(data)
	return int(n), rest, ok && n <= math.MaxInt32
}

func cutKeyPart(data []byte) (column int, rest []byte, ok bool) {
	if column, rest, ok = cutNumber(data); ok {
		_, rest, ok = cutNumber(rest) // the length of its prefix
	}
	return column, rest, ok
}

func cutLabels(data []byte) (labels [][]byte, rest []byte, ok bool) {
	count, rest, ok := cutNumber(data)
	for ok && len(labels) < count {
		var label []byte
		label, rest, ok = scalar.CutCounted(rest)
		labels = append(labels, label)
	}
	return labels, rest, ok
}

// checkAllTaken fails if the server counted the columns otherwise than we did.
func (m *metadata) checkAllTaken() error {
	if len(m.parameters)+len(m.texts.each)+len(m.labelled.each)+len(m.geometries)+len(m.enumLabels)+len(m.setLabels) > 0 {
		return fmt.Errorf("%w: it has metadata for more columns than it has", errDamagedMap)
	}
	return nil
}

// leadingBit reads a bitmap of the optional metadata. Unlike the bitmaps of
// NULLs, these begin at a byte's highest bit.
func leadingBit(bitmap []byte, i int) (set, present bool) {
	if i/8 >= len(bitmap) {
		return false, false
	}
	return bitmap[i/8]&(0x80>>(i%8)) != 0, true
}

// collations is logged in whichever form is shorter: one for each column, or
// the usual one followed by pairs of position and collation for the others.
type collations struct {
	each, usual []int
	taken       int
}

func (c *collations) setUsual(value []byte) (ok bool) {
	c.usual, ok = parseList(value, cutNumber)
	return ok && len(c.usual)%2 == 1
}

func (c *collations) logged() bool { return c.each != nil || c.usual != nil }

func (c *collations) take() (int, error) {
	if len(c.usual) == 0 {
		return take(&c.each, "character set")
	}
	id := c.usual[0]
	for pair := range slices.Chunk(c.usual[1:], 2) {
		if pair[0] == c.taken {
			id = pair[1]
		}
	}
	c.taken++
	return id, nil
}

func take[T any](list *[]T, what string) (first T, err error) {
	if len(*list) == 0 {
		return first, missing(what)
	}
	first, *list = (*list)[0], (*list)[1:]
	return first, nil
}

func missing(what string) error { return fmt.Errorf("%w: it lacks the %s", errDamagedMap, what) }
