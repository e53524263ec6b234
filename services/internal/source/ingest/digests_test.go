package ingest

import (
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// sequenceUnder is sequence with column rules, which may be none.
func sequenceUnder(t *testing.T, rules protect.Config, events []binlog.Event, from *tidemarkv1.Checkpoint) (*outcome, error) {
	t.Helper()
	policy, err := protect.New(rules, change.Shards{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range events {
		events[i].Checksum = crc32.ChecksumIEEE(events[i].Body)
	}
	o, log := new(outcome), &madeLog{events: events}
	log.place.File, log.place.Offset = "b.1", from.GetLog().GetOffset()
	s := newSequencer("main", change.Filter{}, catalog.Dialect{}, new(logs))
	s.tables.policy = policy
	s.tables.definitions.catalog.Apply(catalog.DDL{SQL: []byte("CREATE TABLE d.t (id INT PRIMARY KEY, v INT NOT NULL) CHARSET latin1")})
	return o, s.runFrom(log, from, o)
}

func firstUnfinished(o *outcome) *tidemarkv1.Checkpoint {
	return o.checkpoints[slices.IndexFunc(o.checkpoints, func(cp *tidemarkv1.Checkpoint) bool { return cp.GetUnfinished() != nil })]
}

// Whoever knows the rest of a transaction could otherwise try each PIN against a checksum.
func TestNoCheckpointDependsOnAProtectedValue(t *testing.T) {
	checkpoints := func(pin byte) []*tidemarkv1.Checkpoint {
		events := transactionOf(1, 4000, 100)
		events[3].Body[len(events[3].Body)-1] = pin
		o, err := sequenceUnder(t, protect.Config{Mask: []string{"d.t.v"}}, events, nil)
		if !errors.Is(err, io.EOF) || len(o.checkpoints) < 2 {
			t.Fatalf("%d checkpoints: %v", len(o.checkpoints), err)
		}
		return o.checkpoints
	}
	others := checkpoints(2)
	for i, cp := range checkpoints(1) {
		if !proto.Equal(cp.GetLog(), others[i].GetLog()) || !proto.Equal(cp.GetUnfinished(), others[i].GetUnfinished()) {
			t.Errorf("one value gives\n%v\nand another\n%v", cp, others[i])
		}
	}
}

func TestALargeTransactionResumesUnderOtherRules(t *testing.T) {
	key, err := protect.NewKey("0123456789abcdef")
	if err != nil {
		t.Fatal(err)
	}
	all := []protect.Config{{}, {Mask: []string{"d.t.v"}}, {Hash: []string{"d.t.v"}, Key: key}}
	// Rules change the text of the notice.
	events := func() []binlog.Event {
		return slices.Insert(transactionOf(1, 4000, 100), 2, queryEvent("UPDATE t SET v = 7"))
	}
	for i, before := range all {
		first, _ := sequenceUnder(t, before, events(), nil)
		from := firstUnfinished(first)
		for j, after := range all {
			if second, err := sequenceUnder(t, after, events(), from); !errors.Is(err, io.EOF) || len(second.changes) != len(first.changes[from.GetGsn():]) {
				t.Errorf("from rules %d to %d, %d changes follow: %v", i, j, len(second.changes), err)
			}
		}
		if before.Key != nil {
			reordered := events()
			reordered[4], reordered[6] = reordered[6], reordered[4]
			if _, err := sequenceUnder(t, before, reordered, from); !strings.Contains(err.Error(), "differs") {
				t.Errorf("rows in another order give %v", err)
			}
		}
	}
}

func TestTheIdentityOfAnImportedFileCanDoWithoutValues(t *testing.T) {
	head := func(gtid, row uint32) (h FileHead) {
		opening := gtidEvent(1)
		opening.Checksum = gtid
		for _, e := range []binlog.Event{opening, tableMap, {Type: binlog.WriteRowsEvent, Checksum: row}} {
			if _, err := h.take(&e); err != nil {
				t.Fatal(err)
			}
		}
		return h
	}
	one, otherValue, otherGTID := head(1, 1), head(1, 2), head(2, 1)
	if one.Identity() == otherValue.Identity() || one.DiscreetIdentity() != otherValue.DiscreetIdentity() || one.DiscreetIdentity() == otherGTID.DiscreetIdentity() {
		t.Errorf("the heads are %v, %v and %v", one, otherValue, otherGTID)
	}
}
