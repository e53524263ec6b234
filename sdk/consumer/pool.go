package consumer

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchPool lets the client reuse the memory of records that were delivered.
type fetchPool struct {
	bytes   slicePool[byte]
	records slicePool[kgo.Record]
}

// GetDecompressBytes knows the size of capture's snappy, and guesses that of anything else.
func (p *fetchPool) GetDecompressBytes(compressed []byte, codec kgo.CompressionCodecType) []byte {
	const typicalRatio, largestGuess = 4, 32 << 20
	blocks := xerialBlocks(compressed, codec)
	if blocks == nil {
		return p.bytes.get(min(typicalRatio*len(compressed), largestGuess))
	}
	total := 0
	for len(blocks) > 0 {
		_, rest, size := cutBlock(blocks)
		blocks, total = rest, total+size
	}
	return p.bytes.get(total)
}

// PutDecompressBytes drops a large buffer, unless a later guess could ask for it. Such buffers would pile up.
func (p *fetchPool) PutDecompressBytes(b []byte) {
	if cap(b) < 1<<20 || cap(b) <= 32<<20 && classSize(classOf(cap(b))) == cap(b) {
		p.bytes.put(b)
	}
}

func (p *fetchPool) GetRecords(n int) []kgo.Record { return p.records.get(n) }
func (p *fetchPool) PutRecords(r []kgo.Record)     { p.records.put(r) }

// slicePool keeps slices by size, in four classes to each power of two, as the client
// clears a slice's whole capacity on every use.
type slicePool[T any] [4 * bits.UintSize]sync.Pool

func classSize(class int) int { return (4 + class%4) << (class / 4) }

// classOf returns the first class that holds n.
func classOf(n int) int {
	below := max(n, 4) - 1
	shift := max(bits.Len(uint(below))-3, 0)
	return 4*shift + below>>shift - 3
}

func (p *slicePool[T]) get(n int) []T {
	class := classOf(n)
	if s, ok := p[class].Get().(*[]T); ok {
		return (*s)[:n:classSize(class)]
	}
	return make([]T, n, classSize(class))
}

func (p *slicePool[T]) put(s []T) {
	if class := classOf(cap(s)+1) - 1; class >= 0 {
		p[class].Put(&s)
	}
}
