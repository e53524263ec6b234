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

func (p *fetchPool) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	const typicalRatio, largestGuess = 4, 32 << 20
	return p.bytes.get(min(typicalRatio*len(compressed), largestGuess))
}

// PutDecompressBytes drops a large buffer that the client made because the guess
// was too small. No later guess would ask for it, so such buffers would pile up.
func (p *fetchPool) PutDecompressBytes(b []byte) {
	if cap(b) < 1<<20 || bits.OnesCount(uint(cap(b))) == 1 {
		p.bytes.put(b)
	}
}

func (p *fetchPool) GetRecords(n int) []kgo.Record { return p.records.get(n) }
func (p *fetchPool) PutRecords(r []kgo.Record)     { p.records.put(r) }

// slicePool keeps slices by powers of two, as the client clears a slice's whole
// capacity on every use.
type slicePool[T any] [bits.UintSize]sync.Pool

func (p *slicePool[T]) get(n int) []T {
	class := bits.Len(uint(max(n, 1) - 1))
	if s, ok := p[class].Get().(*[]T); ok {
		return (*s)[: n : 1<<class]
	}
	return make([]T, n, 1<<class)
}

func (p *slicePool[T]) put(s []T) {
	if cap(s) > 0 {
		p[bits.Len(uint(cap(s)))-1].Put(&s)
	}
}
