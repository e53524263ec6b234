package capture

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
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
		e.scratch.images.Render(c)
		e.count(route, c)
		return e.addRecord(route, c)
	})
	for _, records := range j.records {
		records.Seal()
	}
	if cap(e.scratch.record.Value) > jobCost {
		e.scratch = recordScratch{}
	}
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

func (e *encoder) count(route *tableRoute, c *change.Change) {
	j := e.job
	if route.jobNumber != e.jobNumber {
		route.jobNumber, route.tally = e.jobNumber, len(j.tallies)
		j.tallies = append(j.tallies, tableTally{name: c.Table.Name, first: c.Time})
	}
	tally := &j.tallies[route.tally]
	tally.Add(c, &e.scratch.images)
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
	}
}

func (e *encoder) addRecord(route *tableRoute, c *change.Change) error {
	s, r := &e.scratch, &e.scratch.record
	r.Key = topic.AppendKey(r.Key[:0], route.keyPrefix, s.images.Key)
	r.Value = e.canal.Append(r.Value[:0], c, &s.images, e.built)
	s.id = topic.AppendID(s.id[:0], c.ID)
	s.headers = produce.AppendHeader(append(s.headers[:0], route.headers...), topic.HeaderID, s.id)
	size := len(r.Key) + len(r.Value) + len(s.headers)

	partition := e.partitioner.Partition(r, len(route.open))
	open := &route.open[partition]
	if open.jobNumber != e.jobNumber || open.SizeWith(size) > route.maxBatchBytes {
		*open = openBatch{e.newBatch(produce.Partition{Topic: route.topic, Number: int32(partition)}), e.jobNumber}
		if size := open.SizeWith(size); size > route.maxBatchBytes {
			return tooLarge(c, &s.images, route.destination, size)
		}
	}
	open.Add(r.Key, r.Value, s.headers, route.headerCount+1)
	return nil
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

func tooLarge(c *change.Change, images *change.Images, d *destination, size int) error {
	const mebibyte = 1 << 20
	problem := fmt.Errorf("the row of %s with key %.200s makes a record of %d bytes", c.Table.Shard, images.Key, size)
	if size > largestRecordBytes {
		return run.StopError{Cause: ingest.UnreadableError{Cause: fmt.Errorf("%w, and the limit is %d MiB: exclude the table", problem, largestRecordBytes/mebibyte)}}
	}
	return run.Stopf("%w, and topic %s takes %d. Raise the limit and start again: %s",
		problem, d.topic, d.maxBatchBytes, kafka.AlterCommand(d.topic, "max.message.bytes="+strconv.Itoa((size/mebibyte+1)*mebibyte)))
}
