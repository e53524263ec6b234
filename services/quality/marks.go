package quality

import (
	"math"
	"sort"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	// Marks are merged once they span less than this part of their age, so a
	// consumer's lag is overstated by at most that part, and never understated.
	markPrecision = 10
	thinEvery     = 64

	forever = change.Micros(math.MaxInt64)
)

type partition struct {
	topic  string
	number int32
}

// mark notes that records with times above watermarkBefore were written to a partition.
func (s *source) mark(r *tidemarkv1.PartitionRange, watermarkBefore, lastTime int64) {
	key := partition{r.GetTopic(), r.GetPartition()}
	p := s.marks[key]
	// Offsets go back when a topic is made again.
	if p == nil || r.GetFirstOffset() <= lastMark(p).GetLastOffset() {
		p = &tidemarkv1.PartitionMarks{Topic: key.topic, Partition: key.number, FirstOffset: r.GetFirstOffset(), DroppedUpTo: lastMark(p).GetLastTime()}
		s.marks[key] = p
	}
	p.Marks = append(p.Marks, &tidemarkv1.Mark{LastOffset: r.GetLastOffset(), WatermarkBefore: watermarkBefore, LastTime: lastTime})
	if len(p.GetMarks())%thinEvery == 0 {
		p.Marks = thin(p.GetMarks(), lastTime)
	}
}

func lastMark(p *tidemarkv1.PartitionMarks) *tidemarkv1.Mark {
	if p == nil {
		return nil
	}
	return p.GetMarks()[len(p.GetMarks())-1]
}

func thin(marks []*tidemarkv1.Mark, now int64) []*tidemarkv1.Mark {
	kept := marks[:1]
	for _, m := range marks[1:] {
		if last := kept[len(kept)-1]; m.GetLastTime()-last.GetWatermarkBefore() <= (now-m.GetLastTime())/markPrecision {
			last.LastOffset, last.LastTime = m.GetLastOffset(), m.GetLastTime()
		} else {
			kept = append(kept, m)
		}
	}
	return kept
}

func markAt(p *tidemarkv1.PartitionMarks, offset int64) *tidemarkv1.Mark {
	marks := p.GetMarks()
	if i := sort.Search(len(marks), func(i int) bool { return marks[i].GetLastOffset() >= offset }); i < len(marks) {
		return marks[i]
	}
	return nil
}

// consumedUpTo returns the time up to which a reader whose next offset is given
// has all that is known to be in the partition.
func consumedUpTo(p *tidemarkv1.PartitionMarks, next int64) change.Micros {
	if m := markAt(p, next); m != nil {
		return change.Micros(m.GetWatermarkBefore())
	}
	return forever
}

// deletedUpTo returns a time after which a partition that begins at start has lost nothing.
func deletedUpTo(p *tidemarkv1.PartitionMarks, start int64) change.Micros {
	if start <= p.GetFirstOffset() {
		return 0
	}
	m := markAt(p, start-1)
	if m == nil {
		m = lastMark(p)
	}
	return change.Micros(m.GetLastTime())
}
