package rows

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

const (
	tableIDAndFlagsBytes = 8
	// vectorDimensionsField is optional metadata that go-mysql passes over.
	vectorDimensionsField = 13
)

var errDamagedMap = errors.New("the table map is damaged; check the binlog with mysqlbinlog --verify-binlog-checksum")

// Name returns the name in a table map, without reading the rest of it.
func Name(tableMap []byte) (change.Name, error) {
	var parts [2]string
	for i := range parts {
		// Each is a length, the name and a zero byte.
		if len(tableMap) == 0 || len(tableMap) < int(tableMap[0])+2 {
			return change.Name{}, fmt.Errorf("%w: it ends inside the table's name", errDamagedMap)
		}
		end := 1 + int(tableMap[0])
		if !utf8.Valid(tableMap[1:end]) {
			return change.Name{}, fmt.Errorf("%w: the table's name is not UTF-8", errDamagedMap)
		}
		parts[i], tableMap = string(tableMap[1:end]), tableMap[end+1:]
	}
	return change.Name{Database: parts[0], Table: parts[1]}, nil
}

// metadata is a parsed table map. Most of its lists have an entry only for the
// columns of some types, and go-mysql's helpers count those types wrongly, so
// columns are described in order and each takes its own entries.
type metadata struct {
	*replication.TableMapEvent
	numbers          int // how many columns have taken a signedness bit
	texts, labelled  collations
	vectorDimensions []uint64
}

func parseMetadata(tableMap []byte) (*metadata, error) {
	event, err := parseTableMap(tableMap, nil)
	if err != nil {
		return nil, err
	}
	if event.ColumnCount == 0 {
		return nil, fmt.Errorf("%w: it has no columns", errDamagedMap)
	}
	if len(event.ColumnName) == 0 {
		return nil, ErrNoMetadata
	}
	m := &metadata{
		TableMapEvent: event,
		texts:         collations{each: event.ColumnCharset, usual: event.DefaultCharset},
		labelled:      collations{each: event.EnumSetColumnCharset, usual: event.EnumSetDefaultCharset},
	}
	if slices.Contains(event.ColumnType, mysql.MYSQL_TYPE_VECTOR) {
		_, err = parseTableMap(tableMap, m.readVectorDimensions)
	}
	return m, err
}

// parseTableMap goes through a parser because only a parser can tell the event
// how long a table id is, and it learns that from a format description.
func parseTableMap(tableMap []byte, readOptional func([]byte) error) (*replication.TableMapEvent, error) {
	parser := replication.NewBinlogParser()
	parser.SetTableMapOptionalMetaDecodeFunc(readOptional)
	if _, err := parser.Parse(formatDescription); err != nil {
		return nil, fmt.Errorf("prepare to read a table map: %w", err)
	}
	parsed, err := parser.Parse(frame(replication.TABLE_MAP_EVENT, make([]byte, tableIDAndFlagsBytes), tableMap))
	if cause, ok := errors.AsType[*replication.EventError](err); ok {
		// The whole error would print the event's bytes.
		return nil, fmt.Errorf("%w: %s", errDamagedMap, cause.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamagedMap, err)
	}
	event, ok := parsed.Event.(*replication.TableMapEvent)
	if !ok {
		return nil, fmt.Errorf("go-mysql read a table map as %T", parsed.Event)
	}
	return event, nil
}

// formatDescription has no server version, which means no checksums.
var formatDescription = func() []byte {
	const versionsAndTimeBytes = 2 + 50 + 4
	headerLengths := make([]byte, replication.TABLE_MAP_EVENT)
	headerLengths[replication.TABLE_MAP_EVENT-1] = tableIDAndFlagsBytes
	return frame(replication.FORMAT_DESCRIPTION_EVENT, make([]byte, versionsAndTimeBytes), []byte{replication.EventHeaderSize}, headerLengths)
}()

func frame(kind replication.EventType, body ...[]byte) []byte {
	const typeAt, sizeAt = 4, 9
	event := append(make([]byte, replication.EventHeaderSize), slices.Concat(body...)...)
	event[typeAt] = byte(kind)
	binary.LittleEndian.PutUint32(event[sizeAt:], uint32(len(event)))
	return event
}

func (m *metadata) readVectorDimensions(optional []byte) error {
	for len(optional) > 0 {
		size, rest, ok := cutPackedInt(optional[1:])
		if !ok || size > uint64(len(rest)) {
			return errors.New("the optional metadata is cut short")
		}
		for list := rest[:size]; optional[0] == vectorDimensionsField && len(list) > 0; {
			var dimensions uint64
			if dimensions, list, ok = cutPackedInt(list); !ok {
				return errors.New("the list of vector dimensions is cut short")
			}
			m.vectorDimensions = append(m.vectorDimensions, dimensions)
		}
		optional = rest[size:]
	}
	return nil
}

// cutPackedInt reads MySQL's length-encoded integer. go-mysql's reader panics
// on one that is cut short.
func cutPackedInt(data []byte) (n uint64, rest []byte, ok bool) {
	if len(data) == 0 {
		return 0, nil, false
	}
	var size int
	switch data[0] {
	case 0xFC:
		size = 2
	case 0xFD:
		size = 3
	case 0xFE:
		size = 8
	default:
		return uint64(data[0]), data[1:], true
	}
	if len(data) <= size {
		return 0, nil, false
	}
	return scalar.LittleEndian(data[1 : 1+size]), data[1+size:], true
}

// takeUnsigned returns the next signedness bit.
func (m *metadata) takeUnsigned() (bool, error) {
	unsigned, ok := leadingBit(m.SignednessBitmap, m.numbers)
	if !ok {
		return false, missing("signedness")
	}
	m.numbers++
	return unsigned, nil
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
	each, usual []uint64
	taken       uint64
}

func (c *collations) take() (uint64, error) {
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
