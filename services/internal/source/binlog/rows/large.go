package rows

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/jsonb"
)

// largeValue is the size from which a value's text is measured before it is
// written. Growing a row step by step would leave several times its size as garbage.
const largeValue = change.LargeSize

// reserve makes room in a row for the rest of an image, and returns true.
func (l *layout) reserve(row *change.Row, image []byte, u *update) bool {
	size := 0
	for f, stored := range l.values(image) {
		switch {
		case f.column < row.Len():
		case u.edits(f):
			size += len(u.text(f.column)) + len(stored)
		default:
			size += f.textSize(stored)
		}
	}
	for i := row.Len(); i < len(l.published); i++ {
		if l.published[i].nullBit == leftOut {
			size += len(u.text(i))
		}
	}
	row.Grow(size)
	return true
}

// makeRoom is for a value that the image does not hold as it is.
func (f *field) makeRoom(row *change.Row, plain []byte) {
	switch {
	case len(plain) < largeValue:
	case f.encoding == asJSON:
		row.Grow(jsonb.TextSize(plain))
	default:
		row.Grow(ConvertedSize(f.charset, plain))
	}
}

// textSize estimates the length of a value's text, if that can be long.
func (f *field) textSize(stored []byte) int {
	switch f.encoding {
	case asText:
		return ConvertedSize(f.charset, stored)
	case asJSON:
		return jsonb.TextSize(stored)
	default:
		const ample = 96
		return ample
	}
}

// ConvertedSize returns the length of a text in UTF-8. It converts piece by piece,
// and so may miscount where pieces meet.
func ConvertedSize(set *charset.Charset, stored []byte) (size int) {
	const pieceBytes = 16 << 10
	var text []byte
	for piece := range slices.Chunk(stored, pieceBytes) {
		text, _ = set.AppendUTF8(text[:0], piece)
		size += len(text)
	}
	return size
}
