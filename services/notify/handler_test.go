package notify

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
	"github.com/tidemark-cdc/tidemark/services/notify/filter"
)

type accepting func(message)

func (accepting) close() {}

func (a accepting) send(_ context.Context, m message) answer {
	a(m)
	return answer{outcome: accepted}
}

// handling returns a handler whose dead letters are those of state, and a row change for it.
func handling(t testing.TB, state *subscription.State, to accepting) (*handler, *change.Change) {
	all, _ := filter.Parse(nil, nil, "", "")
	name := change.Name{Database: "shop", Table: "t"}
	table, err := change.NewTable(change.Definition{Name: name, Shard: name, Columns: []change.Column{{Name: "id"}, {Name: "note"}, {Name: "pad"}}, Key: []int{0}})
	if err != nil {
		t.Fatal(err)
	}
	c := &change.Change{ID: change.ID{Source: "main", Epoch: 1798761600000}, Time: 1798761601000020, Op: change.Insert, Table: table}
	c.After.AddValue([]byte("42"))
	c.After.AddNull()
	return newHandler(&courier{
		Subscription: &Subscription{Name: "s", Filter: all, BatchSize: 500, BatchBytes: 1 << 20},
		receiver:     to, meters: newMetrics(run.NewTelemetry(zap.NewNop())).of("s"),
	}, func(context.Context) (*subscription.State, error) { return state, nil }), c
}

func TestABatchIsInOrderWithoutDeadLettersOrOtherRowsSQL(t *testing.T) {
	var body []byte
	h, c := handling(t, &subscription.State{Letters: map[string]*tidemarkv1.DeadLetter{"main/1798761600000/3": {}}}, func(m message) { body = m.body })
	c.After.AddAbsent()
	c.Statement = "INSERT INTO t VALUES (42), (43)"
	for _, c.GSN = range []uint64{2, 3, 4, 1} {
		if err := h.Change(c); err != nil {
			t.Fatal(err)
		}
	}
	var batch struct{ Changes []struct{ GSN int } }
	if err := h.Seal()(t.Context()); err != nil || json.Unmarshal(body, &batch) != nil || !slices.Equal(batch.Changes, []struct{ GSN int }{{1}, {2}, {4}}) {
		t.Fatalf("the batch is %s: %v", body, err)
	}
	const last = `{"id":"main/1798761600000/4","source":"main","epoch":1798761600000,"gsn":4,"uow":0,"time":"2027-01-01T00:00:01.000020Z",` +
		`"op":"INSERT","database":"shop","table":"t","partial":true,"key":["42"],"after":{"id":"42","note":null}}]}` + "\n"
	if !strings.HasSuffix(string(body), last) {
		t.Errorf("the batch is %s", body)
	}
}

func BenchmarkHandler(b *testing.B) {
	h, c := handling(b, new(subscription.State), func(message) {})
	c.After.AddValue([]byte(strings.Repeat("x", 180)))
	b.ReportAllocs()
	const partitions, each = 4, 2000
	for i := uint64(0); b.Loop(); i++ {
		c.GSN = i%each*partitions + i/each%partitions
		err := h.Change(c)
		if err == nil && (i+1)%(partitions*each) == 0 {
			err = h.Seal()(b.Context())
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
