package consumer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

// handler keeps the changes that it is given, and the watermarks once they are stored.
type handler struct {
	marks journal
	// check is given each watermark as it comes, and hold each batch before it is stored.
	check func(consumer.Watermark)
	hold  sync.Mutex

	given   sync.Map
	count   int
	pending []consumer.Watermark
}

type resumingHandler struct {
	*handler
	stored
}

func partitions(t *testing.T, cfg consumer.Config, h consumer.Handler) *reading {
	return read(t, func(ctx context.Context) error { return consumer.Run(ctx, cfg, h) })
}

func (h *handler) Change(c *change.Change) error {
	h.given.Store(c.ID, true)
	h.count++
	return nil
}

func (h *handler) has(id change.ID) bool {
	_, given := h.given.Load(id)
	return given
}

func (h *handler) Reject(r *consumer.Rejection) error { return r.Reason }

func (h *handler) Watermark(_ context.Context, w consumer.Watermark) error {
	if h.pending = append(h.pending, w); h.check != nil {
		h.check(w)
	}
	return nil
}

func (h *handler) Seal() func(context.Context) error {
	sealed := h.pending
	h.pending = nil
	return func(ctx context.Context) error {
		h.hold.Lock()
		defer h.hold.Unlock()
		for _, w := range sealed {
			_ = h.marks.Watermark(ctx, w)
		}
		return nil
	}
}

func TestWatermarksFollowTheirChangesFromAnyPosition(t *testing.T) {
	t.Parallel()
	random, b := rand.New(rand.NewPCG(7, 0)), newBroker(t, 4)
	captures := []*capture{b.capture("east"), b.capture("west")}
	writeAtRandom(random, captures)
	for round := range 4 {
		cfg, h, want := b.config(), new(handler), map[string][]change.ID{}
		cfg.Connection = []kgo.Opt{kgo.FetchMaxPartitionBytes(2000)} // so that the ledgers run ahead
		wanted := func(change.Name) bool { return true }
		if round == 3 {
			cfg.Tables, wanted = []string{"bank.*"}, func(n change.Name) bool { return n.Database != "shop" }
		}
		from, total := make(stored, len(captures)), 0
		for i, c := range captures {
			if round > 0 {
				from[i] = c.written[random.IntN(len(c.written))].ID
			}
			want[c.at.Source] = slices.Concat(c.after(from[i], wanted)...)
			total += len(want[c.at.Source])
		}
		h.check = func(w consumer.Watermark) {
			for _, id := range want[w.Position.Source] {
				if (id.Epoch < w.Position.Epoch || id.Epoch == w.Position.Epoch && id.GSN <= w.Position.GSN) && !h.has(id) {
					t.Errorf("round %d: the watermark %s came before %s", round, w.Position, id)
				}
			}
		}
		var given consumer.Handler = h
		if round > 0 {
			given = resumingHandler{h, from}
		}
		if partitions(t, cfg, given).until(h.marks.has(captures...)).stop(); h.count != total {
			t.Errorf("round %d: %d changes came, want %d", round, h.count, total)
		}
	}
}

func TestAMembersWatermarkWaitsForTheWholeGroup(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 4).capture("main")
	everywhere := func() {
		for p := range c.partitions {
			c.add(change.Insert, "shop.a", p)
			c.add(change.Insert, "bank.a", p)
		}
		c.transact()
	}
	cfg, quick, slow := c.config(), new(handler), new(handler)
	cfg.Group = "g"
	everywhere()
	one := partitions(t, cfg, quick).until(quick.marks.has(c))
	two := partitions(t, cfg, slow).until(slow.marks.has(c))
	two.until(func() bool {
		everywhere()
		time.Sleep(100 * time.Millisecond)
		return slices.ContainsFunc(c.written, func(w written) bool { return slow.has(w.ID) })
	}).until(quick.marks.has(c)).until(slow.marks.has(c))

	slow.hold.Lock()
	before := c.at
	everywhere()
	one.until(func() bool {
		return !slices.ContainsFunc(c.written, func(w written) bool { return !quick.has(w.ID) && !slow.has(w.ID) })
	})
	time.Sleep(time.Second)
	if at := quick.marks.mark("main").Position; at != before {
		t.Errorf("the watermark is %s, though the other member has stored nothing after %s", at, before)
	}
	slow.hold.Unlock()
	one.until(quick.marks.has(c)).stop()
	two.stop()
}

func TestWatermarksComeWhenReadingBeginsLate(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 2).capture("main")
	c.transact("bank.a")
	c.transact("shop.a")
	c.expire(namespace.Data("bank"), 0, -1)
	time.Sleep(5 * time.Millisecond)
	since := time.Now()
	c.transact("shop.a")
	for want, since := range map[string]time.Time{"false true true": {}, "false false true": since} {
		cfg, h := c.config(), new(handler)
		cfg.Since = since
		partitions(t, cfg, h).until(h.marks.has(c)).stop()
		if got := fmt.Sprint(h.has(id(100, 1)), h.has(id(100, 2)), h.has(id(100, 3))); got != want {
			t.Errorf("since %s, the changes given are %s", since, got)
		}
	}
}
