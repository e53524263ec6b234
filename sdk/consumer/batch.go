package consumer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A batch begins with its first offset and its length, and its checksum covers all after itself.
	batchLengthAt, batchLengthEnd, batchChecksumEnd = 8, 12, 21
	codecBits, controlBit                           = 0x07, 0x20
	xerialHeaderSize                                = 16
	// keptBufferBytes is the largest buffer that outlasts its batch.
	keptBufferBytes = 256 << 10
	// snappyRatio is more than a block can grow by.
	snappyRatio = 32
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	xerialMagic  = []byte("\x82SNAPPY\x00")
	decompressor = kgo.DefaultDecompressor()

	errDamagedBatch = errors.New("the batch of records is damaged")
)

// cutBatch returns the first batch, or nil if it is not whole.
func cutBatch(batches []byte) (batch, rest []byte) {
	if len(batches) < batchLengthEnd {
		return nil, batches
	}
	size := batchLengthEnd + int64(binary.BigEndian.Uint32(batches[batchLengthAt:]))
	if size > int64(len(batches)) {
		return nil, batches
	}
	return batches[:size], batches[size:]
}

// xerialBlocks returns the blocks of records that are in the framing of Java's snappy, or nil.
func xerialBlocks(compressed []byte, codec kgo.CompressionCodecType) []byte {
	if codec != kgo.CodecSnappy || len(compressed) < xerialHeaderSize || !bytes.HasPrefix(compressed, xerialMagic) {
		return nil
	}
	return compressed[xerialHeaderSize:]
}

// cutBlock returns the first block and its size when decompressed, or nil if it is damaged.
func cutBlock(blocks []byte) (block, rest []byte, size int) {
	const lengthSize = 4
	if len(blocks) < lengthSize || int64(binary.BigEndian.Uint32(blocks)) > int64(len(blocks)-lengthSize) {
		return nil, nil, 0
	}
	end := lengthSize + int(binary.BigEndian.Uint32(blocks))
	size, err := s2.DecodedLen(blocks[lengthSize:end])
	if err != nil || size > snappyRatio*end {
		return nil, nil, 0
	}
	return blocks[lengthSize:end], blocks[end:], size
}

// batchReader gives the records of a batch without allocating. It decompresses snappy
// a block at a time, so that they are still in the cache when they are decoded.
type batchReader struct {
	// left is how many records are unread. plain has the next, and blocks those after.
	left          int32
	plain, blocks []byte
	buffer        []byte
}

// open starts on a batch, whose header has been read from its bytes.
func (b *batchReader) open(header *kmsg.RecordBatch, batch []byte) (err error) {
	if header.Magic != 2 || crc32.Checksum(batch[batchChecksumEnd:], castagnoli) != uint32(header.CRC) {
		return errDamagedBatch
	}
	codec := kgo.CompressionCodecType(header.Attributes & codecBits)
	if b.left, b.plain, b.blocks = header.NumRecords, nil, xerialBlocks(header.Records, codec); codec == kgo.CodecNone {
		b.plain = header.Records
	} else if b.blocks == nil {
		b.buffer, err = decompressor.Decompress(header.Records, codec)
		b.plain = b.buffer
	}
	return err
}

// close lets go of the batch, and of a large buffer.
func (b *batchReader) close() {
	if b.left, b.plain, b.blocks = 0, nil, nil; cap(b.buffer) > keptBufferBytes {
		b.buffer = nil
	}
}

// next returns a record's bytes, which are valid until the next call.
func (b *batchReader) next() ([]byte, error) {
	for {
		if size, at := varint(b.plain, 0); at > 0 && size >= 0 && size <= len(b.plain)-at {
			record := b.plain[at : at+size]
			b.plain, b.left = b.plain[at+size:], b.left-1
			return record, nil
		}
		if err := b.inflate(); err != nil {
			return nil, err
		}
	}
}

// inflate adds a block to what is left of plain.
func (b *batchReader) inflate() error {
	block, rest, size := cutBlock(b.blocks)
	if block == nil {
		return errDamagedBatch
	}
	kept := len(b.plain)
	if kept != len(b.buffer) { // else a long record is gathering in place
		b.buffer = append(b.buffer[:0], b.plain...)
	}
	b.buffer = slices.Grow(b.buffer, size)[:kept+size]
	if _, err := s2.Decode(b.buffer[kept:], block); err != nil {
		return errDamagedBatch
	}
	b.plain, b.blocks = b.buffer, rest
	return nil
}

// varint reads a zigzag number at an index, and returns the index after it. That is
// negative if there is no number, or if the given index is.
func varint(b []byte, at int) (n, end int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(b)) && shift < 64; shift += 7 {
		u |= uint64(b[at]&0x7f) << shift
		if at++; b[at-1] < 0x80 {
			return int(u>>1) ^ -int(u&1), at
		}
	}
	return 0, -1
}

// field is varint for bytes that follow their length.
func field(b []byte, at int) (value []byte, end int) {
	size, at := varint(b, at)
	switch {
	case at < 0 || size > len(b)-at:
		return nil, -1
	case size < 0:
		return nil, at
	}
	return b[at : at+size], at + size
}

// parse fills the record from its bytes in a batch.
func (r *record) parse(b []byte) error {
	*r = record{}
	_, at := varint(b, 1) // after the attributes, the time
	_, at = varint(b, at) // the offset
	_, at = field(b, at)  // the key
	r.value, at = field(b, at)
	headers, at := varint(b, at)
	for ; headers > 0 && at >= 0; headers-- {
		var key, value []byte
		key, at = field(b, at)
		value, at = field(b, at)
		if header := r.header(string(key)); header != nil {
			*header = value
		}
	}
	if at != len(b) {
		return errDamagedBatch
	}
	return nil
}
