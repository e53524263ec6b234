package jsonb

import "github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"

const (
	smallWidth, largeWidth = 2, 4
	keyLengthBytes         = 2
)

// container is an object or an array. Both begin with their count and their
// size; an object's key entries come next, then the value entries.
type container struct {
	data     []byte
	isObject bool
	count    int
	// width is the size of the count, of the size and of every offset.
	width int
}

func isContainer(kind byte) bool { return kind <= typeLargeArray }

// open reads the container at the start of data, and checks that its entries fit.
func (c *container) open(kind byte, data []byte) error {
	c.isObject, c.width = kind == typeSmallObject || kind == typeLargeObject, smallWidth
	if kind == typeLargeObject || kind == typeLargeArray {
		c.width = largeWidth
	}
	if len(data) < 2*c.width {
		return errCut
	}
	count, size := scalar.LittleEndian(data[:c.width]), scalar.LittleEndian(data[c.width:2*c.width])
	if size > uint64(len(data)) || count > size {
		return errCut
	}
	if c.data, c.count = data[:size], int(count); c.headerSize() > len(c.data) {
		return errCut
	}
	return nil
}

func (c *container) keyEntryAt(i int) int { return 2*c.width + i*(c.width+keyLengthBytes) }

func (c *container) valueEntryAt(i int) int {
	keys := 0
	if c.isObject {
		keys = c.count
	}
	return c.keyEntryAt(keys) + i*(1+c.width)
}

func (c *container) headerSize() int { return c.valueEntryAt(c.count) }

func (c *container) key(i int) ([]byte, error) {
	entry := c.data[c.keyEntryAt(i):]
	offset, size := scalar.LittleEndian(entry[:c.width]), scalar.LittleEndian(entry[c.width:c.width+keyLengthBytes])
	if offset+size > uint64(len(c.data)) {
		return nil, errCut
	}
	return c.data[offset : offset+size], nil
}

// element returns the bytes of a value that its entry holds, as it does where
// they fit, or else the container from the value on.
func (c *container) element(i int) (kind byte, data []byte, inlined bool) {
	entry := c.data[c.valueEntryAt(i):]
	kind, slot := entry[0], entry[1:1+c.width]
	if c.inlines(kind) {
		return kind, slot[:fixedSize(kind)], true
	}
	return kind, c.data[min(scalar.LittleEndian(slot), uint64(len(c.data))):], false
}

func (c *container) inlines(kind byte) bool {
	size := fixedSize(kind)
	return size > 0 && size <= uint64(c.width)
}
