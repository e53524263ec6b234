package capture

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

// encoder decodes, sums, encodes and compresses a job's changes, one at a time
// so that each stays in the cache. One goroutine uses it.
type encoder struct {
	routes      *router
	tables      map[change.Version]*tableRoute
	formats     map[string]*formatEncoder
	open        map[*destination][]openBatch
	partitioner kgo.TopicPartitioner
	// canal writes the messages that may overflow.
	canal   canal.Encoder
	scratch encoderScratch

	// These belong to the job in hand.
	job       *job
	jobNumber uint64
	now       time.Time
}

type encoderScratch struct {
	change  change.Change
	current input
	// deleted is a copy of the first half of a key change, while holding is set.
	deleted       input
	deletedChange change.Change
	holding       bool

	keyed              kgo.Record
	value, id, headers []byte
	// largest is the size of the largest change, which the formats have buffers for.
	largest int
}

// input is a format.Input with memory of its own.
type input struct {
	format.Input
	images change.Images
}

type formatEncoder struct {
	format.Encoder
	name       string
	typed      bool
	keyChanges format.KeyChangeEncoder
	notices    format.NoticeEncoder
}

// tableRoute is what all the records of a table have in common.
type tableRoute struct {
	*destination
	format    *formatEncoder
	open      []openBatch // by partition
	keyPrefix []byte
	// headers are those of every change's record but for its identity.
	headers     []byte
	headerCount int32
	// tally is the table's place in the tallies of the job with that number.
	tally     int
	jobNumber uint64
}

func newEncoder(routes *router) *encoder {
	return &encoder{
		routes: routes, tables: map[change.Version]*tableRoute{}, formats: map[string]*formatEncoder{}, open: map[*destination][]openBatch{},
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""), // for keyed records, the hash of Kafka's own producer
	}
}

func (e *encoder) encode(ctx context.Context, j *job) error {
	j.records, j.tallies = j.records[:0], j.tallies[:0]
	e.job, e.jobNumber, e.now = j, e.jobNumber+1, time.Now()
	s := &e.scratch
	s.current.Built, s.deleted.Built = change.MicrosOf(e.now), change.MicrosOf(e.now)
	if err := e.registerSchemas(ctx, j.changes); err != nil {
		return err
	}
	err := j.changes.Each(&s.change, func(c *change.Change) error {
		route, err := e.route(ctx, c.Source, c.Table)
		if err != nil {
			return err
		}
		if c.Op.IsNotice() {
			return e.addNotice(ctx, route, c)
		}
		return e.addChange(ctx, route, c)
	})
	for _, records := range j.records {
		records.Seal()
	}
	if s.largest >= change.LargeSize {
		*s = encoderScratch{}
		clear(e.tables)
		clear(e.formats)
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
	if t.Version() == 0 {
		return e.newRoute(d, e.format(DefaultFormat), source, t), nil
	}
	route := e.newRoute(d, e.format(e.routes.cfg.Formats.of(t.Name.Database)), source, t)
	route.headers, route.headerCount = produce.AppendHeader(route.headers, topic.HeaderTable, []byte(t.Version().String())), 2
	e.tables[t.Version()] = route
	return route, nil
}

func (e *encoder) newRoute(d *destination, f *formatEncoder, source string, t *change.Table) *tableRoute {
	if e.open[d] == nil {
		e.open[d] = make([]openBatch, d.partitions)
	}
	return &tableRoute{
		destination: d, format: f, open: e.open[d], keyPrefix: topic.KeyPrefix(source, t),
		headers: produce.AppendHeader(nil, topic.HeaderFormat, []byte(knownFormats[f.name].header)), headerCount: 1,
	}
}

func (e *encoder) format(name string) *formatEncoder {
	f := e.formats[name]
	if f == nil {
		f = &formatEncoder{Encoder: knownFormats[name].newEncoder(e.routes), name: name, typed: name == AvroFormat || name == DebeziumFormat}
		f.keyChanges, _ = f.Encoder.(format.KeyChangeEncoder)
		f.notices, _ = f.Encoder.(format.NoticeEncoder)
		e.formats[name] = f
	}
	return f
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

// fill leaves the images out unless they are wanted.
func (in *input) fill(route *tableRoute, c *change.Change, withImages bool) {
	in.Change, in.Topic, in.Partitions, in.Images = c, route.topic, route.partitions, nil
	if withImages {
		in.Images = &in.images
		in.images.Render(c)
	} else {
		in.images.Key = c.AppendKey(in.images.Key[:0])
	}
	in.Key = topic.AppendKey(in.Key[:0], route.keyPrefix, in.images.Key)
}

func (e *encoder) addChange(ctx context.Context, route *tableRoute, c *change.Change) error {
	s, tally := &e.scratch, e.count(route, c)
	in, size := &s.current, c.Size()
	s.largest = max(s.largest, size)
	// Only canal-json is made a part at a time, so the others take what could fit whole.
	small := size < change.LargeSize || route.format.name != DefaultFormat && max(len(c.Before.Text), len(c.After.Text)) < route.maxBatchBytes
	if route.format.typed && hasStaleKey(c) {
		small = false
	}
	if in.fill(route, c, small); small {
		tally.Add(c, in.Images)
	} else {
		tally.AddLarge(c)
	}
	if s.holding {
		s.holding = false
		return e.addKeyChange(ctx, route, &s.deleted.Input, &in.Input)
	}
	if c.KeyChange && c.Op == change.Delete && small && route.format.keyChanges != nil {
		s.deletedChange.CopyFrom(c)
		s.deleted.fill(route, &s.deletedChange, true)
		s.holding = true
		return nil
	}
	return e.addInput(ctx, route, &in.Input)
}

func (e *encoder) addInput(ctx context.Context, route *tableRoute, in *format.Input) error {
	if in.Images != nil {
		records, err := route.format.Encode(ctx, in)
		if err != nil || e.addRecords(route, records, nil, in, in) {
			return err
		}
	}
	return e.addLarge(ctx, route, in)
}

func (e *encoder) addKeyChange(ctx context.Context, route *tableRoute, deleted, inserted *format.Input) error {
	if inserted.Images != nil {
		records, err := route.format.keyChanges.EncodeKeyChange(ctx, deleted, inserted)
		if err != nil || e.addRecords(route, records, nil, deleted, inserted) {
			return err
		}
	}
	if err := e.addInput(ctx, route, deleted); err != nil {
		return err
	}
	return e.addInput(ctx, route, inserted)
}

// addNotice adds a notice to its own topic, and to the data topic if the format has it there.
func (e *encoder) addNotice(ctx context.Context, route *tableRoute, c *change.Change) error {
	if err := e.addChange(ctx, route, c); err != nil {
		return err
	}
	database := c.Table.Name.Database
	f := e.format(e.routes.cfg.Formats.of(database))
	if f.notices == nil || database == "" {
		return nil
	}
	d, err := e.routes.data(ctx, database)
	if err != nil {
		return err
	}
	route, in := e.newRoute(d, f, c.Source, c.Table), &e.scratch.current
	in.fill(route, c, false)
	if !e.addRecords(route, f.notices.EncodeNotice(&in.Input), nil, &in.Input, &in.Input) {
		return limitTooLow(d, c)
	}
	return nil
}
