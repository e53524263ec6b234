package produce

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Codec compresses batches. It is safe to share.
type Codec struct {
	kind kgo.CompressionCodecType
	// whole compresses a finished batch. Snappy needs none: it is applied block
	// by block, which keeps the records in the cache here and on the broker.
	whole kgo.Compressor
}

// ParseCodec returns the codec with one of Kafka's names.
func ParseCodec(name string) (codec Codec, err error) {
	switch name {
	case "none":
	case "snappy":
		codec.kind = kgo.CodecSnappy
	case "lz4":
		codec.kind = kgo.CodecLz4
		codec.whole, err = kgo.DefaultCompressor(kgo.Lz4Compression())
	case "zstd":
		codec.kind = kgo.CodecZstd
		codec.whole, err = kgo.DefaultCompressor(kgo.ZstdCompression().WithLevel(1))
	default:
		err = fmt.Errorf("compression is %q and must be snappy, lz4, zstd or none", name)
	}
	return codec, err
}

// Partition names one partition.
type Partition struct {
	Topic  string
	Number int32
}

// Batch is records for one partition, in Kafka's own format. It can be reused.
type Batch struct {
	Partition
	// FirstOffset is known once the batch has been sent.
	FirstOffset int64

	codec     Codec
	timestamp int64
	count     int32
	size      int
	// pending is the records not yet compressed. wire is room for the batch's
	// header, and then the others.
	pending, wire []byte
}

const (
	batchHeaderSize = 61
	snappyBlockSize = 32 << 10
)

// Reset empties the batch. Its records will have the given time.
func (b *Batch) Reset(to Partition, codec Codec, now time.Time) {
	*b = Batch{Partition: to, codec: codec, timestamp: now.UnixMilli(), pending: b.pending[:0], wire: append(b.wire[:0], make([]byte, batchHeaderSize)...)}
}

// Count returns the number of records.
func (b *Batch) Count() int { return int(b.count) }

// Fits reports whether the batch would stay within a topic's limit with one more
// record, of that many bytes.
func (b *Batch) Fits(recordBytes, limit int) bool { return b.size+recordBytes <= Room(limit) }

// Room returns the bytes of keys, values and headers that a batch can have under
// a topic's limit, even if compressing makes it grow.
func Room(limit int) int {
	const framing = 128
	return limit - limit/512 - batchHeaderSize - framing
}

// Memory returns the bytes that the batch keeps for reuse.
func (b *Batch) Memory() int { return cap(b.pending) + cap(b.wire) }

// AppendHeader encodes a header for Add.
func AppendHeader(dst []byte, key string, value []byte) []byte {
	return kbin.AppendVarintBytes(kbin.AppendVarintString(dst, key), value)
}

// Add appends a record, with headers made by that many calls of AppendHeader.
// A nil key or value is null.
func (b *Batch) Add(key, value, headers []byte, headerCount int32) {
	const attributesAndTimeDelta, null = 2, -1
	keySize, valueSize := int32(len(key)), int32(len(value))
	if key == nil {
		keySize = null
	}
	if value == nil {
		valueSize = null
	}
	size := attributesAndTimeDelta + kbin.VarintLen(b.count) + kbin.VarintLen(keySize) + len(key) +
		kbin.VarintLen(valueSize) + len(value) + kbin.VarintLen(headerCount) + len(headers)
	if b.codec.kind == kgo.CodecSnappy && len(b.pending)+size+binary.MaxVarintLen32 > snappyBlockSize {
		b.compressBlock()
	}
	p := append(kbin.AppendVarint(b.pending, int32(size)), 0, 0)
	p = append(kbin.AppendVarint(kbin.AppendVarint(p, b.count), keySize), key...)
	p = append(kbin.AppendVarint(p, valueSize), value...)
	p = append(kbin.AppendVarint(p, headerCount), headers...)
	b.size += len(p) - len(b.pending)
	b.pending = p
	b.count++
}

// AddRecord appends the key, value and headers of r.
func (b *Batch) AddRecord(r *kgo.Record) {
	var headers []byte
	for _, h := range r.Headers {
		headers = AppendHeader(headers, h.Key, h.Value)
	}
	b.Add(r.Key, r.Value, headers, int32(len(r.Headers)))
}

var snappyHeader = xerial.Encode(nil, nil)

func (b *Batch) compressBlock() {
	if len(b.wire) == batchHeaderSize {
		b.wire = append(b.wire, snappyHeader...)
	}
	// Given room for a block, the library compresses in place.
	b.wire = xerial.Encode(slices.Grow(b.wire, min(len(b.pending), snappyBlockSize)+64), b.pending)
	b.pending = b.pending[:0]
}

// Seal finishes compressing. Nothing may be added afterwards.
func (b *Batch) Seal() {
	if b.codec.kind == kgo.CodecSnappy {
		b.compressBlock()
		return
	}
	records := b.pending
	if b.codec.whole != nil {
		if records, b.codec.kind = b.codec.whole.Compress(bytes.NewBuffer(b.wire[batchHeaderSize:]), b.pending); b.codec.kind == kgo.CodecError {
			records, b.codec.kind = b.pending, kgo.CodecNone
		}
	}
	b.wire = append(b.wire, records...)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// stamp makes the sealed batch part of a producer's transaction.
func (b *Batch) stamp(producer int64, epoch int16, sequence int32) {
	const transactional, lengthEnd, checksumAt = 0x10, 12, 17
	header := kmsg.RecordBatch{
		Length: int32(len(b.wire) - lengthEnd), PartitionLeaderEpoch: -1, Magic: 2,
		Attributes: transactional | int16(b.codec.kind), LastOffsetDelta: b.count - 1,
		FirstTimestamp: b.timestamp, MaxTimestamp: b.timestamp,
		ProducerID: producer, ProducerEpoch: epoch, FirstSequence: sequence, NumRecords: b.count,
	}
	header.AppendTo(b.wire[:0])
	checksum := b.wire[checksumAt:]
	binary.BigEndian.PutUint32(checksum, crc32.Checksum(checksum[4:], castagnoli))
}
