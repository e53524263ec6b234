package consumer

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"strconv"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func plainRecords(values ...[]byte) (plain []byte) {
	for i, value := range values {
		r := kmsg.Record{OffsetDelta: int32(i), Value: value, Headers: []kmsg.Header{{Key: "other"}, {Key: topic.HeaderID, Value: []byte("s/1/" + strconv.Itoa(i+1))}}}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		plain = r.AppendTo(plain)
	}
	return plain
}

func cursorOver(records []byte, count int, codec kgo.CompressionCodecType) *cursor {
	header := kmsg.RecordBatch{Magic: 2, Attributes: int16(codec), LastOffsetDelta: int32(count - 1), NumRecords: int32(count), Records: records}
	batch := header.AppendTo(nil)
	binary.BigEndian.PutUint32(batch[batchLengthAt:], uint32(len(batch)-batchLengthEnd))
	binary.BigEndian.PutUint32(batch[batchChecksumEnd-4:], crc32.Checksum(batch[batchChecksumEnd:], castagnoli))
	c := new(cursor)
	c.begin(&tidemarkv1.PartitionRange{LastOffset: int64(count - 1), Count: uint64(count)}, identities{[]byte("s/1/"), 1, uint64(count)})
	c.take(append(batch, batch[:len(batch)-1]...), false)
	return c
}

func TestRecordsAreReadWhereverSnappysBlocksEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 300), 1, 8).Draw(t, "values")
		var blocks []byte
		for plain := plainRecords(values...); len(plain) > 0; {
			size := rapid.IntRange(1, len(plain)).Draw(t, "block")
			blocks, plain = xerial.Encode(blocks, plain[:size]), plain[size:]
		}
		c := cursorOver(blocks, len(values), kgo.CodecSnappy)
		for i, want := range values {
			if err := c.step(); err != nil || c.gsn != uint64(i+1) || !bytes.Equal(c.head.value, want) {
				t.Fatalf("record %d has gsn %d and %q, %v", i, c.gsn, c.head.value, err)
			}
			c.pop()
		}
		if err := c.step(); err != nil || !c.done() {
			t.Fatalf("it does not end: %v", err)
		}
	})
}

func TestAFlippedBitFailsTheChecksum(t *testing.T) {
	c := cursorOver(plainRecords([]byte("value")), 1, kgo.CodecNone)
	c.batches[bytes.Index(c.batches, []byte("value"))] ^= 1
	if c.step() == nil {
		t.Error("the damage passed")
	}
}

func FuzzBatch(f *testing.F) {
	plain := plainRecords([]byte("one"), nil)
	f.Add(plain, uint8(2), false)
	f.Add(xerial.Encode(nil, plain), uint8(2), true)
	f.Fuzz(func(t *testing.T, records []byte, count uint8, snappy bool) {
		codec := kgo.CodecNone
		if snappy {
			codec, records = kgo.CodecSnappy, append(xerial.Encode(nil, nil), records[min(len(records), xerialHeaderSize):]...)
		}
		c := cursorOver(records, int(count), codec)
		for read := 0; c.step() == nil && !c.done(); c.pop() {
			if read++; !c.loaded || read > int(count) {
				t.Fatalf("record %d of %d is loaded: %t", read, count, c.loaded)
			}
		}
	})
}

func TestThePoolsClassesHoldWhatTheyAreAskedFor(t *testing.T) {
	for n := range 5000 {
		if class := classOf(n); classSize(class) < n || class > 0 && classSize(class-1) >= n {
			t.Fatalf("%d is in the class of %d", n, classSize(class))
		}
	}
}
