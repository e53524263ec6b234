package capture

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

// encoder decodes, sums, encodes and compresses a job's changes, one at a time
// so that each stays in the cache. One goroutine uses it.
type encoder struct {
	routes      *router
	tables      map[change.Version]*tableRoute
	open        map[*destination][]openBatch
	partitioner kgo.TopicPartitioner
	canal       canal.Encoder
	scratch     recordScratch

	// These belong to the job in hand.
	job       *job
	jobNumber uint64
	now       time.Time
	built     change.Micros
}

type recordScratch struct {
	change      change.Change
	images      change.Images
	record      kgo.Record
	id, headers []byte
}

// tableRoute is what all the records of a table have in common.
type tableRoute struct {
	*destination
	open        []openBatch // by partition
	keyPrefix   []byte
	headers     []byte
	headerCount int32
	// tally is the table's place in the tallies of the job with that number.
	tally     int
	jobNumber uint64
}

// openBatch is the batch being filled for a partition in the job with that number.
type openBatch struct {
	*produce.Batch
	jobNumber uint64
}

func newEncoder(routes *router) *encoder {
	return &encoder{
		routes: routes, tables: map[change.Version]*tableRoute{}, open: map[*destination][]openBatch{},
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""), // for keyed records, the hash of Kafka's own producer
	}
}

func (e *encoder) encode(ctx context.Context, j *job) error {
	j.records, j.tallies = j.records[:0], j.tallies[:0]
	e.job, e.jobNumber, e.now = j, e.jobNumber+1, time.Now()
	e.built = change.MicrosOf(e.now)
	err := j.changes.Each(&e.scratch.change, func(c *change.Change) error {
		route, err := e.route(ctx, c.Source, c.Table)
		if err != nil {
			return err
		}
		return e.addChange(ctx, route, c)
	})
	for _, records := range j.records {
		records.Seal()
	}
	if s := &e.scratch; cap(s.record.Value)+cap(s.change.Before.Text)+cap(s.change.After.Text) > jobCost {
		*s = recordScratch{}
	}
	e.job = nil
	return err
}

func (e *encoder) route(ctx context.Context, source string, t *change.Table) (*tableRoute, error) {
	if route := e.tables[t.Version()]; route != nil {
		return route, nil
	}
	d, err := e.routes.route(ctx, t)
	if err != nil {
		return nil, err
	}
	if e.open[d] == nil {
		e.open[d] = make([]openBatch, d.partitions)
	}
	route := &tableRoute{
		destination: d, open: e.open[d], keyPrefix: topic.KeyPrefix(source, t),
		headers: produce.AppendHeader(nil, topic.HeaderFormat, []byte(canal.Format)), headerCount: 1,
	}
	if t.Version() != 0 {
		route.headers, route.headerCount = produce.AppendHeader(route.headers, topic.HeaderTable, []byte(t.Version().String())), 2
		e.tables[t.Version()] = route
	}
	return route, nil
}

// count enters a change in its table's tally, but for the sums.
func (e *encoder) count(route *tableRoute, c *change.Change) *tableTally {
	j := e.job
	if route.jobNumber != e.jobNumber {
		route.jobNumber, route.tally = e.jobNumber, len(j.tallies)
		j.tallies = append(j.tallies, tableTally{name: c.Table.Name, first: c.Time})
	}
	tally := &j.tallies[route.tally]
	tally.last = c.Time
	if c.Op.IsNotice() {
		tally.notice = &notice{c.ID, c.Op}
	}
	switch c.Op {
	case change.Statement:
		tally.statements++
	case change.Gap:
		tally.gaps++
	default:
		if !c.After.Whole() {
			tally.partials++
		}
	}
	return tally
}

func (e *encoder) addChange(ctx context.Context, route *tableRoute, c *change.Change) error {
	s, r, tally := &e.scratch, &e.scratch.record, e.count(route, c)
	s.id = topic.AppendID(s.id[:0], c.ID)
	s.headers = produce.AppendHeader(append(s.headers[:0], route.headers...), topic.HeaderID, s.id)
	if c.Size() >= change.LargeSize {
		tally.AddLarge(c)
		s.images.Key = c.AppendKey(s.images.Key[:0])
		r.Key = topic.AppendKey(r.Key[:0], route.keyPrefix, s.images.Key)
		return e.addLarge(ctx, route, c)
	}
	s.images.Render(c)
	tally.Add(c, &s.images)
	r.Key = topic.AppendKey(r.Key[:0], route.keyPrefix, s.images.Key)
	r.Value = e.canal.Append(r.Value[:0], c, &s.images, e.built)
	if len(r.Value) > e.valueRoom(route) {
		return e.addLarge(ctx, route, c)
	}
	e.addRecord(route, route.headerCount+1)
	return nil
}

// valueRoom returns the largest value that the record in hand can have.
func (e *encoder) valueRoom(route *tableRoute) int {
	return produce.Room(route.maxBatchBytes) - len(e.scratch.record.Key) - len(e.scratch.headers)
}

// addRecord adds the record in hand to its partition's batch.
func (e *encoder) addRecord(route *tableRoute, headerCount int32) {
	s, r := &e.scratch, &e.scratch.record
	partition := e.partitioner.Partition(r, len(route.open))
	open := &route.open[partition]
	if open.jobNumber != e.jobNumber || !open.Fits(len(r.Key)+len(r.Value)+len(s.headers), route.maxBatchBytes) {
		*open = openBatch{e.newBatch(produce.Partition{Topic: route.topic, Number: int32(partition)}), e.jobNumber}
	}
	open.Add(r.Key, r.Value, s.headers, headerCount)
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
