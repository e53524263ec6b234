package capture

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

// openBatch is the batch being filled for a partition in the job with that number.
type openBatch struct {
	*produce.Batch
	jobNumber uint64
}

var companionHeader = produce.AppendHeader(nil, topic.HeaderFormat, []byte(topic.CompanionFormat))

// addRecords adds the records of one change, or of the two from first to last, and
// reports whether they fit their topic. If one does not, none is added. Given
// overflow, they are a stub.
func (e *encoder) addRecords(route *tableRoute, records []format.Record, overflow []byte, first, last *format.Input) bool {
	s, room := &e.scratch, produce.Room(route.maxBatchBytes)
	for i := 1; i < len(records); i++ {
		if size, _ := e.makeHeaders(route, &records[i], overflow, last.Change.ID); size > room {
			return false
		}
	}
	in := first
	for i := range records {
		r := &records[i]
		if r.GSN == last.Change.GSN {
			in = last
		}
		size, headerCount := e.makeHeaders(route, r, overflow, in.Change.ID)
		if size > room {
			return false
		}
		partition := r.Partition
		if !r.Placed {
			partition = e.partition(in.Key, route.partitions)
		}
		open := &route.open[partition]
		if open.jobNumber != e.jobNumber || !open.Fits(size, route.maxBatchBytes) {
			*open = openBatch{e.newBatch(produce.Partition{Topic: route.topic, Number: partition}), e.jobNumber}
		}
		open.Add(r.Key, r.Value, s.headers, headerCount)
	}
	return true
}

// makeHeaders leaves a record's headers in the scratch, and returns its size with them.
func (e *encoder) makeHeaders(route *tableRoute, r *format.Record, overflow []byte, id change.ID) (size int, count int32) {
	s := &e.scratch
	add := func(key string, value []byte) {
		s.headers, count = produce.AppendHeader(s.headers, key, value), count+1
	}
	if r.GSN == 0 {
		s.headers, count = append(s.headers[:0], companionHeader...), 1
	} else {
		s.headers, count = append(s.headers[:0], route.headers...), route.headerCount
		if overflow != nil {
			add(topic.HeaderOverflow, overflow)
		}
		id.GSN = r.GSN
	}
	s.id = topic.AppendID(s.id[:0], id)
	add(topic.HeaderID, s.id)
	if len(r.Details) > 0 {
		add(topic.HeaderDetails, r.Details)
	}
	for _, h := range r.Headers {
		add(h.Key, h.Value)
	}
	return len(r.Key) + len(r.Value) + len(s.headers), count
}

func (e *encoder) partition(key []byte, partitions int32) int32 {
	e.scratch.keyed.Key = key
	return int32(e.partitioner.Partition(&e.scratch.keyed, int(partitions)))
}

func (e *encoder) newBatch(to produce.Partition) *produce.Batch {
	n := len(e.job.records)
	records := slices.Grow(e.job.records, 1)[:n+1]
	if records[n] == nil {
		records[n] = new(produce.Batch)
	}
	// Records get the present time, or old logs would expire on arrival.
	records[n].Reset(to, e.routes.cfg.Compression, e.now)
	e.job.records = records
	return records[n]
}
