package capture

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// recordFraming is more than Kafka adds around one record's key, value and headers.
const recordFraming = 256

var formatHeader = kgo.RecordHeader{Key: topic.HeaderFormat, Value: []byte(canal.Format)}

// encoder decodes, sums and encodes batches, one change at a time so that each
// stays in the cache. One goroutine uses it.
type encoder struct {
	routes      *router
	tables      map[change.Version]*tableRoute
	partitioner kgo.TopicPartitioner
	change      change.Change
	images      change.Images
	canal       canal.Encoder

	// These belong to the batch in hand.
	jobNumber uint64
	idPrefix  string
	now       time.Time
	built     change.Micros
}

// tableRoute is what all the records of a table have in common.
type tableRoute struct {
	*destination
	keyPrefix []byte
	version   []byte
	// tally is the table's place in the tallies of the job with that number.
	tally     int
	jobNumber uint64
}

func newEncoder(routes *router) *encoder {
	// For keyed records this is the hash of Kafka's own producer.
	return &encoder{routes: routes, tables: map[change.Version]*tableRoute{}, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic("")}
}

func (e *encoder) encode(ctx context.Context, j *job) error {
	const headersPerRecord = 3
	n := j.batch.Changes()
	j.bytes, j.tallies = j.bytes[:0], j.tallies[:0]
	j.records, j.ranges = slices.Grow(j.records[:0], n), slices.Grow(j.ranges[:0], n)
	j.headers = slices.Grow(j.headers[:0], headersPerRecord*n)
	e.jobNumber++
	e.idPrefix, e.now = "", time.Now().Truncate(time.Millisecond)
	e.built = change.MicrosOf(e.now)
	err := j.batch.Each(&e.change, func(c *change.Change) error {
		route, err := e.route(ctx, c.Table)
		if err != nil {
			return err
		}
		e.images.Render(c)
		e.count(j, route, c)
		return e.appendRecord(j, route, c)
	})
	if j.batch.Cost() > largeJob {
		e.change, e.images = change.Change{}, change.Images{}
	}
	return err
}

func (e *encoder) route(ctx context.Context, t *change.Table) (*tableRoute, error) {
	if route := e.tables[t.Version()]; route != nil {
		return route, nil
	}
	d, err := e.routes.route(ctx, t)
	if err != nil {
		return nil, err
	}
	route := &tableRoute{destination: d, keyPrefix: topic.KeyPrefix(t)}
	if t.Version() != 0 {
		route.version = []byte(t.Version().String())
		e.tables[t.Version()] = route
	}
	return route, nil
}

func (e *encoder) count(j *job, route *tableRoute, c *change.Change) {
	if route.jobNumber != e.jobNumber {
		route.jobNumber, route.tally = e.jobNumber, len(j.tallies)
		j.tallies = append(j.tallies, tableTally{name: c.Table.Name, first: c.Time})
	}
	tally := &j.tallies[route.tally]
	tally.Add(c, &e.images)
	tally.last = c.Time
	if c.Op.IsNotice() {
		tally.notice = &notice{c.ID, c.Op}
	}
}

func (e *encoder) appendRecord(j *job, route *tableRoute, c *change.Change) error {
	if e.idPrefix == "" {
		e.idPrefix = topic.IDPrefix(c.Source, c.Epoch)
	}
	// Should the buffer grow, earlier records keep the old one alive.
	start := len(j.bytes)
	b := topic.AppendKey(j.bytes, route.keyPrefix, &e.images)
	keyEnd := len(b)
	b = e.canal.Append(b, c, &e.images, e.built)
	valueEnd := len(b)
	b = strconv.AppendUint(append(b, e.idPrefix...), c.GSN, 10)
	j.bytes = b
	if size := len(b) - start + recordFraming; size > route.maxRecordBytes {
		return tooLarge(c, &e.images, route.destination, size)
	}

	firstHeader := len(j.headers)
	j.headers = append(j.headers, formatHeader, kgo.RecordHeader{Key: topic.HeaderID, Value: b[valueEnd:]})
	if route.version != nil {
		j.headers = append(j.headers, kgo.RecordHeader{Key: topic.HeaderTable, Value: route.version})
	}
	// The timestamp is the present, or old logs would expire on arrival.
	j.records = append(j.records, kgo.Record{
		Topic: route.topic, Key: b[start:keyEnd], Value: b[keyEnd:valueEnd], Headers: j.headers[firstHeader:], Timestamp: e.now,
	})
	record := &j.records[len(j.records)-1]
	record.Partition = int32(e.partitioner.Partition(record, len(route.partitions)))
	j.ranges = append(j.ranges, &route.partitions[record.Partition])
	return nil
}

func tooLarge(c *change.Change, images *change.Images, d *destination, size int) error {
	const mebibyte = 1 << 20
	remedy := "Raise the limit and start again: " + kafka.AlterCommand(d.topic, "max.message.bytes="+strconv.Itoa((size/mebibyte+1)*mebibyte))
	if size > largestRecordBytes {
		remedy = "No topic can take more than " + strconv.Itoa(largestRecordBytes/mebibyte) + " MiB from this release: exclude the table and start again"
	}
	return run.Stopf("the row of %s with key %.200s makes a record of %d bytes, and topic %s takes %d. %s",
		c.Table.Shard, images.Key, size, d.topic, d.maxRecordBytes, remedy)
}
