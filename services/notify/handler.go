package notify

import (
	"cmp"
	"context"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
	"github.com/tidemark-cdc/tidemark/services/notify/filter"
)

const (
	// maxBound bounds the table versions for which a filter is kept.
	maxBound = 50_000
	// keptBytes is the largest buffer that is used again.
	keptBytes = 32 << 20
)

// item is a change that is to be delivered.
type item struct {
	id    change.ID
	time  change.Micros
	table change.Name
	json  []byte
}

// selector filters changes, and keeps those that pass as JSON.
type selector struct {
	*Subscription
	// bound has nil for a table that is not taken.
	bound map[*change.Table]*filter.Bound
	items []item
	text  []byte
}

func newSelector(s *Subscription) selector {
	return selector{Subscription: s, bound: map[*change.Table]*filter.Bound{}}
}

func (s *selector) add(c *change.Change) error {
	bound, known := s.bound[c.Table]
	if !known {
		if s.Terms.Takes(c.Table.Name) {
			bound = s.Filter.Bind(c.Table)
		}
		if len(s.bound) >= maxBound {
			clear(s.bound)
		}
		if !c.Op.IsNotice() { // each has a Table of its own
			s.bound[c.Table] = bound
		}
	}
	if bound == nil {
		return nil
	}
	if taken, err := bound.Takes(c); !taken {
		return err
	}
	// The SQL that made a row can hold the values of rows that the filter keeps back.
	shown := *c
	if !c.Op.IsNotice() {
		shown.Statement = ""
	}
	start := len(s.text)
	s.text = shown.AppendJSON(s.text)
	s.items = append(s.items, item{c.ID, c.Time, c.Table.Name, s.text[start:]})
	return nil
}

// handler is a consumer.Handler. It fills one batch while the courier delivers the one before.
type handler struct {
	selector
	courier *courier
	current func(context.Context) (*subscription.State, error)

	rejected []*tidemarkv1.DeadLetter
	// The memory of the batch before, which is free at the next Seal.
	spareItems []item
	spareText  []byte
}

func newHandler(c *courier, current func(context.Context) (*subscription.State, error)) *handler {
	return &handler{selector: newSelector(c.Subscription), courier: c, current: current}
}

func (h *handler) Change(c *change.Change) error {
	if err := h.add(c); err != nil {
		return run.StopError{Cause: err}
	}
	return nil
}

func (h *handler) Reject(r *consumer.Rejection) error {
	h.rejected = append(h.rejected, letterOfRejection(r))
	return nil
}

func (h *handler) Seal() func(context.Context) error {
	items, text, rejected := h.items, h.text, h.rejected
	clear(h.spareItems)
	h.items, h.text, h.rejected = h.spareItems[:0], h.spareText[:0], nil
	if h.spareItems, h.spareText = items, text; cap(text) > keptBytes {
		h.spareItems, h.spareText = nil, nil
	}
	return func(ctx context.Context) error {
		// Newer terms may want what ours have skipped, and are promised all that is read after them.
		state, err := h.current(ctx)
		if err != nil {
			return err
		}
		items := withoutBuried(items, state)
		// A trickle goes back into commit order, across partitions. A backlog is read in
		// long runs from one partition, so sorting it would cost much and mend little.
		if len(items) <= h.BatchSize {
			slices.SortFunc(items, func(a, b item) int {
				return cmp.Or(cmp.Compare(a.id.Source, b.id.Source), cmp.Compare(a.id.Epoch, b.id.Epoch), cmp.Compare(a.id.GSN, b.id.GSN))
			})
		}
		return h.courier.deliverAll(ctx, items, rejected)
	}
}

// withoutBuried spares the receiver, after a crash or a rebalance, the long search
// for a change that is a dead letter already.
func withoutBuried(items []item, state *subscription.State) []item {
	if len(state.Letters) == 0 {
		return items
	}
	var id []byte
	return slices.DeleteFunc(items, func(it item) bool {
		id = topic.AppendID(id[:0], it.id)
		return state.Letters[string(id)] != nil
	})
}
