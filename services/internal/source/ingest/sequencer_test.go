package ingest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// madeLog is a log in memory, in which an event's offset is its index.
type madeLog struct {
	events []binlog.Event
	place  binlog.Place
}

func (l *madeLog) Next(e *binlog.Event) error {
	if l.place.Offset >= uint64(len(l.events)) {
		return io.EOF
	}
	*e = l.events[l.place.Offset]
	e.Offset, e.Size = l.place.Offset, uint64(len(e.Body))
	l.place.Offset++
	return nil
}

func (l *madeLog) Place() *binlog.Place   { return &l.place }
func (*madeLog) Buffered() bool           { return true }
func (*madeLog) Live() bool               { return true }
func (*madeLog) Close()                   {}
func (*madeLog) Await(time.Duration) bool { return true }

func gtidEvent(number int) binlog.Event {
	return binlog.Event{Type: binlog.GTIDEvent, Timestamp: 1000 + uint32(number), Body: binary.LittleEndian.AppendUint64(make([]byte, 17), uint64(number))}
}

func queryEvent(sql string) binlog.Event {
	return binlog.Event{Type: binlog.QueryEvent, Body: append([]byte{9, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 'd', 0}, sql...)}
}

// tableMap describes d.t (id INT PRIMARY KEY, v INT).
var tableMap = binlog.Event{Type: binlog.TableMapEvent, Body: []byte{
	1, 0, 0, 0, 0, 0, 0, 0, 1, 'd', 0, 1, 't', 0, 2, 3, 3, 0, 0, 1, 1, 0, 4, 5, 2, 'i', 'd', 1, 'v', 8, 1, 0,
}}

// updates gives each of n rows v = 1, and every third a new key too.
func updates(first, n int) binlog.Event {
	body := []byte{1, 0, 0, 0, 0, 0, 1, 0, 2, 0, 2, 0xff, 0xff}
	for id := uint64(first); id < uint64(first+n); id++ {
		body = binary.LittleEndian.AppendUint64(append(body, 0), id)
		newID := id
		if id%3 == 0 {
			newID += 1e6
		}
		body = binary.LittleEndian.AppendUint64(append(body, 0), newID|1<<32)
	}
	return binlog.Event{Type: binlog.UpdateRowsEvent, Body: body}
}

// transactionOf updates rows 1 to rows, at most perEvent in each event.
func transactionOf(number, rows, perEvent int) []binlog.Event {
	events := []binlog.Event{gtidEvent(number), queryEvent("BEGIN")}
	for first := 1; first <= rows; first += perEvent {
		events = append(events, tableMap, updates(first, min(perEvent, rows-first+1)))
	}
	return append(events, binlog.Event{Type: binlog.XIDEvent})
}

// outcome is what a sink received.
type outcome struct {
	changes     []string
	checkpoints []*tidemarkv1.Checkpoint
}

func (*outcome) Idle() bool    { return true }
func (*outcome) Empty() *Batch { return new(Batch) }

func (o *outcome) Send(b *Batch) error {
	var images change.Images
	err := b.Each(new(change.Change), func(c *change.Change) error {
		images.Render(c)
		o.changes = append(o.changes, fmt.Sprintf("%d %d %d %v %v %s %s", c.GSN, c.UOW, c.Time, c.Op, c.KeyChange, images, c.Statement))
		return nil
	})
	o.checkpoints = append(o.checkpoints, b.Checkpoint)
	return err
}

func sequence(events []binlog.Event, from *tidemarkv1.Checkpoint) (*outcome, error) {
	o, log := new(outcome), &madeLog{events: events}
	log.place.Position = mysql.Position{File: "b.1", Offset: from.GetLog().GetOffset()}
	s := newSequencer("main", change.Filter{}, catalog.Dialect{}, new(logs))
	return o, s.runFrom(log, from, o)
}

func (s *sequencer) runFrom(log log, from *tidemarkv1.Checkpoint, o *outcome) error {
	s.log, s.sink, s.fullCost, s.done = log, o, min(s.fullCost, 1<<20), boundary{place: *log.Place()}
	s.clock = clock{time: change.Micros(from.GetTime()), watermark: change.Micros(from.GetWatermark()), primary: true, alarm: func(time.Duration) {}}
	if err := s.restore(from); err != nil {
		return err
	}
	return s.run()
}

func TestResumingFromAnyCheckpointGivesTheSameStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var events []binlog.Event
		want := 0
		for i, rows := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 5, 700, 2500}), 1, 4).Draw(t, "rows") {
			events = append(events, transactionOf(2*i+1, rows, rapid.IntRange(20, 400).Draw(t, "per event"))...)
			events = append(events, gtidEvent(2*i+2), queryEvent("TRUNCATE t"))
			want += rows + rows/3 + 1
		}
		whole, err := sequence(events, nil)
		if !errors.Is(err, io.EOF) || len(whole.changes) != want {
			t.Fatalf("%d changes, want %d: %v", len(whole.changes), want, err)
		}
		// The first run loses its connection at any event.
		first, _ := sequence(events[:rapid.IntRange(1, len(events)).Draw(t, "cut")], nil)
		from := rapid.SampledFrom(first.checkpoints).Draw(t, "checkpoint")
		second, _ := sequence(events, from)
		if got := slices.Concat(first.changes[:from.GetGsn()], second.changes); !slices.Equal(got, whole.changes) {
			t.Fatalf("resuming from %v gives %d changes that differ from the %d of one run", from, len(got), want)
		}
	})
}

func TestALargeTransactionResumesOnlyOnTheSameRows(t *testing.T) {
	first, _ := sequence(transactionOf(1, 4000, 100), nil)
	from := first.checkpoints[slices.IndexFunc(first.checkpoints, func(cp *tidemarkv1.Checkpoint) bool { return cp.GetUnfinished() != nil })]
	if second, _ := sequence(transactionOf(1, 4000, 77), from); !slices.Equal(second.changes, first.changes[from.GetGsn():]) {
		t.Error("the same rows in other events gave another stream")
	}
	reordered := transactionOf(1, 4000, 100)
	reordered[3], reordered[5] = reordered[5], reordered[3]
	for want, events := range map[string][]binlog.Event{"differs": reordered, "shorter": transactionOf(1, 10, 100)} {
		if o, err := sequence(events, from); !run.IsStop(err) || !strings.Contains(err.Error(), want) || len(o.checkpoints) > 0 {
			t.Errorf("want a stop with %q and nothing sent, got %v and %v", want, err, o.checkpoints)
		}
	}
}

func TestARollbackToAnUnloggedSavepointStops(t *testing.T) {
	o, err := sequence(append(transactionOf(1, 1, 1), gtidEvent(2), queryEvent("BEGIN"), tableMap, updates(7, 1), queryEvent("ROLLBACK TO `s`")), nil)
	if !run.IsStop(err) || len(o.changes) != 1 {
		t.Errorf("the changes are %q and the error %v", o.changes, err)
	}
}

func TestIncidentsAndUnseenXATransactionsAreGaps(t *testing.T) {
	o, _ := sequence([]binlog.Event{gtidEvent(1), {Type: binlog.IncidentEvent}, gtidEvent(2), queryEvent("XA COMMIT X'78',X'',1")}, nil)
	if len(o.changes) != 2 || strings.Count(strings.Join(o.changes, ""), " GAP ") != 2 {
		t.Errorf("the changes are %q", o.changes)
	}
}

// Every event parser is reached from here. The input is a type, a size and a body, repeated.
func FuzzSequencer(f *testing.F) {
	var seed []byte
	tagged := binlog.Event{Type: binlog.TaggedGTIDEvent, Body: slices.Concat([]byte{2, 0, 0, 2}, make([]byte, 16), []byte{4, 4, 6, 2, 'a', 12, 0xff, 1, 2, 3, 4, 5, 6, 0, 0})}
	for _, e := range slices.Concat([]binlog.Event{{Type: binlog.PreviousGTIDsEvent, Body: make([]byte, 8)}}, transactionOf(1, 3, 2), []binlog.Event{tagged, queryEvent("DROP TABLE t")}) {
		seed = append(append(seed, byte(e.Type), byte(len(e.Body))), e.Body...)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, input []byte) {
		var events []binlog.Event
		for len(input) >= 2 {
			size := min(int(input[1]), len(input)-2)
			events, input = append(events, binlog.Event{Type: binlog.EventType(input[0]), Body: input[2 : 2+size]}), input[2+size:]
		}
		o, err := sequence(events, nil)
		if !errors.Is(err, io.EOF) && !run.IsStop(err) {
			t.Fatalf("the error is neither the end nor a stop: %v", err)
		}
		for i, c := range o.changes {
			if !strings.HasPrefix(c, fmt.Sprint(i+1, " ")) {
				t.Fatalf("change %d is %s", i+1, c)
			}
		}
	})
}
